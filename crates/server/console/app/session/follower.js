// Follows one session, catches up after a lost connection, and sends it the user's messages.

import { reason } from "../format.js";
import { Conversation } from "./fold.js";

/** @import { Answer, ClientMessage, ServerMessage, Status } from "#protocol" */

/** To look at a session only watches it, so it stays free for a terminal. The daemon hosts it from the first message. */
export class Follower {
  conversation = new Conversation();
  /** @type {Status | undefined} Absent unless the daemon hosts the session. */
  status;
  /** @type {string[] | undefined} What the project's settings ask for, until the user has answered. */
  trustWanted;
  /** Why it cannot be followed. */
  fault = "";
  folder = "";
  #daemon;
  #changed;
  #signal;
  /** @type {Promise<void> | undefined} */
  #hosting;

  /**
   * @param {import("../connection.js").Connection} daemon
   * @param {string} id
   * @param {AbortSignal} signal
   * @param {() => void} changed
   */
  constructor(daemon, id, signal, changed) {
    this.#daemon = daemon;
    this.#changed = changed;
    this.#signal = signal;
    this.id = id;
    this.isReadOnly = daemon.welcome.role === "guest" || id.includes("/");
    daemon.listen(({ session, message }) => session === this.id && this.#take(message), signal);
    daemon.addEventListener("up", () => this.#rejoin(), { signal });
    signal.addEventListener("abort", () => daemon.call("session/leave", { session: this.id }).catch(() => {}));
    this.#watch();
  }

  /** @param {ClientMessage} message */
  async send(message) {
    await this.#host();
    return this.#daemon.send(this.id, message);
  }

  /**
   * @param {string} id
   * @param {Answer} answer
   */
  answer(id, answer) {
    return this.send({ operate: { type: "answer", id, answer } });
  }

  /** @param {boolean} trusted */
  async trust(trusted) {
    await this.send({ trust: trusted });
    this.trustWanted = undefined;
    this.#changed();
  }

  #host() {
    const request = { resume: this.id, after: this.conversation.lastSeq, options: { attended: true } };
    return (this.#hosting ??= this.#daemon.call("session/open", request).then(
      (joined) => this.#join(joined),
      (error) => {
        this.#hosting = undefined;
        throw error;
      },
    ));
  }

  async #watch() {
    try {
      this.#join(await this.#daemon.call("session/watch", { session: this.id, after: this.conversation.lastSeq }));
    } catch (error) {
      if (this.#daemon.isUp) this.fault = reason(error);
      this.#changed();
    }
  }

  /** A turn that a dead daemon left open is closed by hosting the session again. */
  #rejoin() {
    const wasAtWork = this.status && this.conversation.began !== undefined;
    [this.#hosting, this.status] = [undefined, undefined];
    if (wasAtWork) this.#host().catch(() => this.#watch());
    else this.#watch();
  }

  /** @param {import("#protocol").Joined} joined */
  #join({ session, cwd }) {
    [this.id, this.folder, this.fault] = [session, cwd, ""];
    this.conversation.unwrite();
    this.#changed();
  }

  /** @param {ServerMessage} message */
  #take(message) {
    if ("update" in message) {
      this.conversation.apply(message.update);
    } else if ("opened" in message) {
      this.conversation = new Conversation();
      message.opened.entries.forEach((entry) => this.conversation.enter(entry));
    } else if ("status" in message) {
      this.status = message.status;
    } else if ("trust_wanted" in message) {
      this.trustWanted = message.trust_wanted.wants;
    } else if ("failed" in message) {
      this.conversation.note("bad", reason(message.failed.message));
    } else if ("closed" in message) {
      if (!this.#hosting) this.fault = reason(message.closed.reason);
      else if (!this.#signal.aborted) this.#watch();
      [this.#hosting, this.status, this.trustWanted] = [undefined, undefined, undefined];
    }
    this.#changed();
  }
}
