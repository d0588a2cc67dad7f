// Load, queue and time to a decision.

import { get } from "../api.js";
import { h } from "../dom.js";
import { localTime, span } from "../format.js";
import { Live } from "../live.js";
import { heading, href, loaded } from "../ui.js";

const PERIODS = new Map([
  ["hour", 3600],
  ["day", 86400],
  ["week", 604800],
]);
const HEIGHT = 40;

/** @param {string} title @param {string} headline @param {string} meaning @param {Activity["intervals"]} intervals
 * @param {(interval: Activity["intervals"][number]) => number} measure @param {(value: number) => string} show */
function chart(title, headline, meaning, intervals, measure, show = String) {
  const peak = Math.max(...intervals.map(measure));
  const bars = intervals.map((interval, at) => {
    const value = measure(interval);
    const height = value ? Math.max(1.5, (HEIGHT * value) / peak) : 0.4;
    const place = { x: at * 4, y: HEIGHT - height, width: 3, height, class: value ? "" : "none" };
    return h("rect", place, h("title", {}, `${localTime(interval.startTime)}: ${show(value)}`));
  });
  const frame = {
    viewBox: `0 0 ${intervals.length * 4} ${HEIGHT}`,
    role: "img",
    "aria-label": `${title}, at most ${show(peak)}`,
  };
  return h(
    "section.card.chart",
    {},
    h("h2", {}, title),
    h(
      "p.line",
      {},
      h("strong", {}, headline),
      h("span.muted", {}, meaning),
      h("span.left.muted", {}, `peak ${show(peak)}`),
    ),
    h("svg", frame, bars),
  );
}

/** @type {View} */
export function overview(signal, period = "day") {
  /** @type {Live<Activity>} */
  const live = new Live(
    signal,
    () => get("activity", { query: { period: `${PERIODS.get(period) ?? 86400}s` }, signal }),
    15,
  );
  const tabs = [...PERIODS.keys()].map((name) =>
    h("a", { href: href("overview", name), "aria-current": name === period ? "page" : undefined }, `Last ${name}`),
  );
  return () => [
    heading("Overview"),
    h("nav.tabs", { "aria-label": "Period" }, tabs),
    loaded(live, ({ intervals, medianTimeToDecision: median }) => {
      const last = intervals[intervals.length - 1];
      const lately = `in the last ${span((PERIODS.get(period) ?? 86400) / intervals.length)}`;
      const seconds = (/** @type {string | undefined} */ duration) => Number.parseFloat(duration ?? "0");
      return h(
        "div.charts",
        {},
        chart("Live sandboxes", String(last.sandboxes), lately, intervals, (each) => each.sandboxes),
        chart("Pending tickets", String(last.tickets), lately, intervals, (each) => each.tickets),
        chart("Open tasks", String(last.tasks), lately, intervals, (each) => each.tasks),
        chart(
          "Time to a decision",
          median ? span(seconds(median)) : "–",
          median ? "median" : "none was made",
          intervals,
          (each) => seconds(each.medianTimeToDecision),
          span,
        ),
      );
    }),
  ];
}
