// Keeps what a view shows current, and goes on trying through an outage.

import { ApiError } from "./api.js";
import { redraw } from "./dom.js";

/** Ends early when the signal does, or `wakers` has the event.
 * @param {number} seconds @param {AbortSignal} signal @param {EventTarget} wakers */
export function pause(seconds, signal, wakers = window, event = "focus") {
  const over = AbortSignal.any([signal, AbortSignal.timeout(seconds * 1000)]);
  return new Promise((resume) => {
    if (over.aborted) resume(undefined);
    over.addEventListener("abort", resume);
    wakers.addEventListener(event, resume, { signal: over });
  });
}

/** A value that is loaded again every few seconds, while its tab shows.
 * @template T */
export class Live extends EventTarget {
  /** @type {T | undefined} */
  value;
  /** @type {Error | undefined} */
  error;
  #isStale = false;

  /** With no `seconds`, only on `refresh` and after an outage.
   * @param {AbortSignal} signal @param {() => Promise<T>} load @param {number} seconds */
  constructor(signal, load, seconds = 0) {
    super();
    document.addEventListener("visibilitychange", () => seconds && this.refresh(), { signal });
    void this.#run(signal, load, seconds);
  }

  refresh() {
    this.#isStale = true;
    this.dispatchEvent(new Event("refresh"));
  }

  /** @param {AbortSignal} signal @param {() => Promise<T>} load @param {number} seconds */
  async #run(signal, load, seconds) {
    while (!signal.aborted) {
      this.#isStale = false;
      let wait = seconds;
      try {
        this.value = await load();
        this.error = undefined;
      } catch (error) {
        this.error = /** @type {Error} */ (error);
        if (error instanceof ApiError && (error.isOutage || error.status === "ABORTED")) wait = 2;
        else this.value = undefined;
      }
      redraw();
      if (!this.#isStale) await pause(wait && !document.hidden ? wait : 3600, signal, this, "refresh");
    }
  }
}
