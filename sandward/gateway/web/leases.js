// The console's own leases on a sandbox. They are short, and are left to run out: revoking a sandbox's last lease
// would end it at once.

import { ApiError, get, path, post } from "./api.js";
import { person } from "./session.js";

const SECONDS = 120;

export class Access {
  /** @type {Promise<Lease> | undefined} */
  #lease;
  #renewAt = 0;

  /** @param {() => Promise<Lease>} take @param {boolean} renews */
  constructor(take, renews = false) {
    this.take = take;
    this.renews = renews;
  }

  /** @template T @param {(token: string, chat: string) => Promise<T>} work */
  async use(work) {
    if (!this.#lease || (this.renews && Date.now() > this.#renewAt)) {
      this.#renewAt = Date.now() + (SECONDS * 1000) / 3;
      const renew = (/** @type {Lease} */ lease) =>
        post(path`sandboxes/${lease.chatId}/leases/${lease.leaseId}:renew`).then(() => lease);
      this.#lease = this.#lease?.then(renew).catch(this.take) ?? this.take();
    }
    const lease = this.#lease;
    try {
      const { token, chatId } = await lease;
      return await work(token, chatId);
    } catch (error) {
      const isRefused = error instanceof ApiError && error.status === "UNAUTHENTICATED";
      if (isRefused || (await lease.catch(() => null)) === null) this.#lease = undefined;
      throw error;
    }
  }
}

/** It names no requester, so that looking doesn't change whom the sandbox's tickets name. @param {string} chat */
export const reading = (chat) =>
  new Access(async () => {
    // A lease would start a sandbox that expired while its page was hidden.
    if ((await get(path`sandboxes/${chat}`)).state !== "STATE_RUNNING") throw new Error("The sandbox is not running.");
    return post(path`sandboxes/${chat}/leases`, { scopes: ["SCOPE_READ"], ttl: `${SECONDS}s` });
  }, true);

/** @param {string} chat */
export const executing = (chat) =>
  new Access(
    () => post(path`sandboxes/${chat}/leases`, { scopes: ["SCOPE_EXECUTE"], ttl: `${SECONDS}s`, requester: person() }),
    true,
  );

/** An operator's look into the sandbox of a task. @param {string} taskId */
export const inspecting = (taskId) =>
  new Access(async () => (await post("sandboxes:inspect", { taskId, onBehalfOf: person() })).lease);
