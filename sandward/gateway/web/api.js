// Calls to the gateway's HTTP API.

import { session, signOut } from "./session.js";

/** @typedef {{query?: Record<string, unknown>, body?: unknown, token?: string, signal?: AbortSignal}} Options */

export class ApiError extends Error {
  /** @param {{message: string, status: string, details?: {reason?: string}[]}} error */
  constructor(error) {
    super(error.message);
    this.status = error.status;
    this.reason = error.details?.[0]?.reason ?? "";
  }

  get isOutage() {
    return this.status === "UNAVAILABLE" && this.reason !== "AGENT_UNREACHABLE";
  }
}

const unreachable = () => new ApiError({ message: "The gateway does not answer.", status: "UNAVAILABLE" });
let clockOffset = 0;

/** By the gateway's clock, as a deadline is. */
export const now = () => Date.now() + clockOffset;

/** A template tag, which encodes each id. @param {TemplateStringsArray} parts @param {string[]} ids */
export const path = (parts, ...ids) => String.raw(parts, ...ids.map(encodeURIComponent));

/** @param {string} verb @param {string} route @param {Options} options */
async function request(verb, route, { query = {}, body, token, signal }) {
  if (/\/\.\.?(\/|$)/.test(route)) {
    const message = "A browser can't name a chat called “.” or “..”. Use the command line for it.";
    throw new ApiError({ message, status: "INVALID_ARGUMENT" });
  }
  const url = new URL(`../api/v1/${route}`, location.href);
  for (const [name, value] of Object.entries(query)) if (value) url.searchParams.set(name, String(value));
  const bearer = token ?? session.current?.token;
  const response = await fetch(url, {
    method: verb,
    headers: bearer ? { authorization: `Bearer ${bearer}` } : {},
    body: body instanceof Blob ? body : JSON.stringify(body),
    signal,
  }).catch(() => Promise.reject(unreachable()));
  const skew = Date.parse(response.headers.get("date") ?? "") - Date.now();
  clockOffset = Math.abs(skew) > 5000 ? skew : 0;
  if (response.ok) return response;
  // What is not the gateway's own answer is a proxy's.
  const { error } = await response.json().catch(() => ({}));
  throw error?.status ? refusal(error, bearer) : unreachable();
}

/** @param {ConstructorParameters<typeof ApiError>[0]} error @param {string | undefined} bearer */
function refusal(error, bearer) {
  if (error.status === "UNAUTHENTICATED" && bearer === session.current?.token && bearer) signOut(error.message);
  return new ApiError(error);
}

/** @param {string} verb @param {string} route @param {Options} options @returns {Promise<Json>} */
export const call = async (verb, route, options = {}) =>
  (await request(verb, route, options)).json().catch(() => Promise.reject(unreachable()));

/** @param {string} route @param {Options} options */
export const get = (route, options = {}) => call("GET", route, options);

/** @param {string} route @param {unknown} body @param {Options} options */
export const post = (route, body = {}, options = {}) => call("POST", route, { ...options, body });

/** Every page's items, up to about `most`, and the first page's other fields.
 * @param {string} route @param {string} field @param {Options} options */
export async function list(route, field, options = {}, most = Number.POSITIVE_INFINITY) {
  /** @param {string} pageToken */
  const page = (pageToken) => get(route, { ...options, query: { pageSize: 1000, ...options.query, pageToken } });
  const all = await page("");
  while (all.nextPageToken && all[field].length < most) {
    const more = await page(all.nextPageToken);
    all[field].push(...more[field]);
    all.nextPageToken = more.nextPageToken;
    // A listing of changes tells these of each page, or only of its last.
    all.refsChanged ||= more.refsChanged;
    if (Number(more.ignoredFiles)) all.ignoredFiles = more.ignoredFiles;
  }
  return all;
}

/** A stream's messages, in the batches in which they arrive; a heartbeat is an empty one.
 * @param {string} route @param {Options} options @returns {AsyncGenerator<Json[]>} */
export async function* events(route, options) {
  const bearer = options.token ?? session.current?.token;
  const reader = (await request("GET", route, options)).body?.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (;;) {
    const read = await reader?.read().catch(() => undefined);
    if (!read || read.done) throw unreachable();
    const whole = read.value.includes("\n") ? (rest + read.value).split("\n\n") : [rest + read.value];
    rest = whole.pop() ?? "";
    const data = (/** @type {string} */ event) => JSON.parse(event.slice(`\n${event}`.indexOf("\ndata: ") + 6));
    yield whole.filter((event) => /^(id|data): /.test(event)).map(data);
    const last = whole.find((event) => event.startsWith("event: "));
    if (last?.startsWith("event: error")) throw refusal(data(last).error, bearer);
    if (last) return;
  }
}

/** Saves it. The type is fixed, so that no browser shows a workload's bytes as a page of this origin.
 * @param {string} route @param {string} name @param {Options} options */
export async function download(route, name, options = {}) {
  const bytes = await (await request("GET", route, options)).blob().catch(() => Promise.reject(unreachable()));
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob([bytes], { type: "application/octet-stream" }));
  link.download = name;
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}
