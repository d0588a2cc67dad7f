// The end of an action's output, as it comes.

import { events, path } from "../api.js";
import { block, h, redraw } from "../dom.js";
import { size } from "../format.js";
import { Live } from "../live.js";

const TAIL_BYTES = 64 * 1024;
const DRAW_MILLISECONDS = 250;
// biome-ignore lint/suspicious/noControlCharactersInRegex: colour codes begin with one.
const COLOURS = /\x1b\[[\d;]*m/g;

/** @param {AbortSignal} signal @param {import("./sandbox.js").Inside} inside @param {Action} action @returns {Draw} */
export function output(signal, { chat, access }, action) {
  let tail = new Uint8Array();
  let end = Math.max(0, Number(action.outputBytes) - TAIL_BYTES);
  let drawn = { end: -1, time: 0, tag: h("pre") };

  /** @param {ActionEvent["output"]} chunk */
  function take(chunk) {
    // Only as much is decoded as can be shown: whole groups of four letters, which are three bytes.
    const skipped = Math.max(0, Math.floor((chunk.data.length - (TAIL_BYTES / 3) * 4) / 4));
    const text = atob(chunk.data.slice(skipped * 4));
    const start = Number(chunk.offset) + skipped * 3;
    const kept = start === end ? tail : new Uint8Array();
    const joined = new Uint8Array(kept.length + text.length);
    joined.set(kept);
    for (let at = 0; at < text.length; at++) joined[kept.length + at] = text.charCodeAt(at);
    [tail, end] = [joined.subarray(-TAIL_BYTES), start + text.length];
  }

  const following = new Live(signal, () =>
    access.use(async (token) => {
      for await (const batch of events(path`sandboxes/${chat}/actions/${action.actionId}:attach`, {
        query: { offset: end },
        token,
        signal,
      })) {
        for (const event of batch) if (event.output) take(event.output);
        redraw();
      }
      return true;
    }),
  );

  return () => {
    if (drawn.end !== end && (following.value || performance.now() - drawn.time > DRAW_MILLISECONDS)) {
      const text = new TextDecoder().decode(tail).replace(COLOURS, "").replaceAll("\r\n", "\n");
      drawn = { end, time: performance.now(), tag: block("pre", text) };
    }
    return [
      end > tail.length && h("p.muted", {}, `The last ${size(tail.length)} of ${size(end)}:`),
      tail.length
        ? h("div.output", { tabindex: 0, role: "group", "aria-label": "Output" }, drawn.tag)
        : h("p.muted", {}, following.value ? "It printed nothing." : "No output yet."),
      following.error && h("p.muted", {}, following.error.message),
    ];
  };
}
