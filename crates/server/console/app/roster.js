// The list of sessions, kept current for whoever shows it.

import { h } from "./dom.js";

/** @import { Activity, Listed } from "#protocol" */

const POLL_MS = 4000;
const PAGE = 50;

/** @type {Record<Activity, string>} */
export const ACTIVITIES = { saved: "Saved", idle: "Idle", working: "Working", asking: "Needs you" };

export class Roster extends EventTarget {
  /** @type {Listed[]} Newest first. */
  sessions = [];
  isLoaded = false;
  hasMore = false;
  #limit = PAGE;
  #daemon;
  #isLoading = false;
  #isStale = false;

  /**
   * @param {import("./connection.js").Connection} daemon
   * @param {AbortSignal} signal
   */
  constructor(daemon, signal) {
    super();
    this.#daemon = daemon;
    const timer = setInterval(() => document.hidden || this.load(), POLL_MS);
    signal.addEventListener("abort", () => clearInterval(timer));
    daemon.addEventListener("up", () => this.load(), { signal });
    this.load();
  }

  async load() {
    this.#isStale = this.#isLoading;
    if (this.#isLoading || this.#daemon.welcome.role === "guest") return;
    this.#isLoading = true;
    // The page already says when the daemon is away.
    const listed = await this.#daemon.call("session/list", { limit: this.#limit }).catch(() => undefined);
    this.#isLoading = false;
    if (listed) {
      this.sessions = listed.filter(({ turns, title }) => turns || title);
      [this.isLoaded, this.hasMore] = [true, listed.length >= this.#limit];
      this.dispatchEvent(new Event("change"));
    }
    if (this.#isStale) await this.load();
  }

  loadMore() {
    this.#limit *= 2;
    return this.load();
  }

  /**
   * @param {() => void} draw Called now, and after each change.
   * @param {AbortSignal} signal
   */
  watch(draw, signal) {
    this.addEventListener("change", draw, { signal });
    draw();
  }
}

/** @param {Activity} activity */
export function dot(activity) {
  return h("span", {
    class: `dot ${activity}`,
    role: "img",
    "aria-label": ACTIVITIES[activity],
    title: ACTIVITIES[activity],
  });
}
