// What waits for a person: the pending tickets, and the tasks that are with one.

import { ApiError, events, list } from "./api.js";
import { redraw } from "./dom.js";
import { pause } from "./live.js";
import { may } from "./session.js";

// A browser has six connections to a host for all its tabs. So only the one with the focus keeps its streams
// open, and the others look in for a moment now and then.
const VISIT_SECONDS = 1;
const AWAY_SECONDS = 5;

/** @template T */
class Feed {
  /** @type {Map<string, T>} */
  items = new Map();
  isLoaded = false;
  problem = "";
  /** @type {string | undefined} */
  cursor;

  /** @param {string} route @param {(signal: AbortSignal) => Promise<string>} begin gives the first cursor
   * @param {(event: Json) => void} take */
  constructor(route, begin, take) {
    this.route = route;
    this.begin = begin;
    this.take = take;
  }

  /** @param {AbortSignal} signal */
  async follow(signal) {
    Object.assign(this, { items: new Map(), isLoaded: false, problem: "", cursor: undefined });
    while (!signal.aborted) {
      const visit = new AbortController();
      try {
        await this.#visit(AbortSignal.any([signal, visit.signal]), () => visit.abort());
      } catch (error) {
        if (error instanceof ApiError && error.reason === "CURSOR_PAST_HEAD") this.cursor = undefined;
        else if (!(visit.signal.aborted || signal.aborted)) this.problem = /** @type {Error} */ (error).message;
      }
      redraw();
      await pause(visit.signal.aborted ? AWAY_SECONDS : 2, signal);
    }
  }

  /** @param {AbortSignal} signal @param {() => void} leave */
  async #visit(signal, leave) {
    let heard = Number.POSITIVE_INFINITY;
    const isQuiet = () => performance.now() - heard > VISIT_SECONDS * 1000;
    const timer = setInterval(() => !document.hasFocus() && isQuiet() && leave(), 500);
    try {
      if (this.cursor === undefined) {
        this.items.clear();
        this.cursor = await this.begin(signal);
      }
      for await (const batch of events(this.route, { query: { cursor: this.cursor }, signal })) {
        batch.forEach(this.take);
        this.cursor = batch.at(-1)?.cursor ?? this.cursor;
        Object.assign(this, { isLoaded: true, problem: "" });
        heard = performance.now();
        redraw();
      }
    } finally {
      clearInterval(timer);
    }
  }
}

/** @type {Feed<Ticket>} */
export const tickets = new Feed(
  "tickets:watch",
  async () => "",
  (event) => noteTicket(event.ticket),
);

/** @type {Feed<Task>} */
export const tasks = new Feed(
  "tasks:watch",
  async (signal) => {
    const found = await list("tasks", "tasks", { query: { states: "STATE_HUMAN_WORKING" }, signal });
    found.tasks.forEach(noteTask);
    return found.cursor;
  },
  (event) => noteTask(event.task),
);

/** @param {Ticket} ticket */
export function noteTicket(ticket) {
  if (ticket.state === "STATE_PENDING") tickets.items.set(ticket.ticketId, ticket);
  else tickets.items.delete(ticket.ticketId);
}

/** @param {Task} task */
export function noteTask(task) {
  if (task.state === "STATE_HUMAN_WORKING") tasks.items.set(task.taskId, task);
  else tasks.items.delete(task.taskId);
}

const feeds = () => (may("read") ? [tickets, tasks] : [tickets]);

export const waiting = {
  /** @param {AbortSignal} signal */
  follow(signal) {
    tasks.items.clear();
    for (const feed of feeds()) void feed.follow(signal);
  },
  count: () => tickets.items.size + tasks.items.size,
  isLoaded: () => feeds().every((feed) => feed.isLoaded),
  problem: () => feeds().find((feed) => feed.problem)?.problem ?? "",
};
