// Times, sizes and enums, for people.

import { now } from "./api.js";

/** STATE_HUMAN_WORKING as "human working". @param {string} value */
export const word = (value) =>
  value
    .replace(/^[A-Z]+_/, "")
    .replaceAll("_", " ")
    .toLowerCase();

/** @param {number} seconds */
export function span(seconds) {
  if (seconds < 60) return `${Math.max(0, Math.round(seconds))} s`;
  if (seconds < 3600) return `${Math.floor(seconds / 60)} min`;
  return seconds < 172800 ? `${Math.floor(seconds / 3600)} h` : `${Math.floor(seconds / 86400)} days`;
}

/** @param {string} time */
export const secondsUntil = (time) => (Date.parse(time) - now()) / 1000;

/** @param {string} time */
export const ago = (time) => `${span(-secondsUntil(time))} ago`;

const LOCAL = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium" });

/** @param {string} time */
export const localTime = (time) => LOCAL.format(Date.parse(time));

/** @param {string | number} bytes */
export function size(bytes) {
  const power = Math.min(4, Math.floor(Math.log2(Number(bytes) || 1) / 10));
  return `${Number((Number(bytes) / 1024 ** power).toFixed(1))} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

/** @param {number} number @param {string} noun */
export const count = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;

/** @param {unknown} value */
export const asText = (value) => (typeof value === "string" ? value : (JSON.stringify(value, null, 2) ?? ""));

/** For a list, where the item's own page has all of it. @param {string} text */
export const cut = (text) => (text.length > 160 ? `${text.slice(0, 160)}…` : text);

/** @param {string} key @param {string} person */
export const who = (key, person) => (person ? `${person} (key ${key})` : `key ${key}`);
