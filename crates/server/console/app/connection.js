// The line to the daemon: JSON-RPC over a WebSocket that mends itself, and the HTTP API.

/**
 * @import { ClientMessage, DaemonStatus, Ending, Joined, Listed, Method, Notification } from "#protocol"
 * @import { Report, Welcome } from "#protocol"
 * @typedef {{ initialize: Welcome, "session/list": Listed[], "session/open": Joined, "session/watch": Joined,
 *   "session/leave": null, "session/close": null, "session/send": Report | null, "session/prompt": Ending,
 *   "session/share": string, "session/unshare": null, "daemon/status": DaemonStatus, "daemon/stop": null }} Results
 */

const HELLO = { protocol: 1, client: "web" };
const RETRY_MS = { first: 250, longest: 5000 };
/** A phone that sleeps or changes its network is not told that its socket is dead. */
const HEARTBEAT_MS = 15_000;
/** The daemon hangs up on a longer message. */
const LONGEST_MESSAGE = 32 << 20;

/** Fires `up` and `down` as the line comes and goes, `refused` if the token is no good, and `message`. */
export class Connection extends EventTarget {
  /** @type {Welcome} */
  welcome = { protocol: 0, version: "", user: "", role: "guest" };
  isUp = false;
  /** @type {WebSocket | undefined} */
  #socket;
  /** @type {Map<number, { resolve: (result: any) => void, reject: (error: Error) => void }>} */
  #pending = new Map();
  #token;
  #lastId = 0;
  #wait = RETRY_MS.first;
  #silentBeats = 0;

  /** @param {string} token */
  constructor(token) {
    super();
    this.#token = token;
    this.#dial();
    setInterval(() => this.#beat(), HEARTBEAT_MS);
  }

  /**
   * @template {keyof Results} Name
   * @param {Name} method
   * @param {Extract<Method, { method: Name }>["params"]} params
   * @returns {Promise<Results[Name]>}
   */
  async call(method, params) {
    if (!this.#socket || !(this.isUp || method === "initialize")) throw new Error("The daemon cannot be reached.");
    const id = ++this.#lastId;
    const text = JSON.stringify({ jsonrpc: "2.0", id, method, params });
    if (new Blob([text]).size > LONGEST_MESSAGE) throw new Error("That is too large to send: the limit is 32 MB.");
    this.#socket.send(text);
    return new Promise((resolve, reject) => this.#pending.set(id, { resolve, reject }));
  }

  /**
   * @param {string} session
   * @param {ClientMessage} message
   */
  send(session, message) {
    return this.call("session/send", { session, message });
  }

  /**
   * @param {string} path Under `/api/`, with its query.
   * @param {unknown} [body] Makes it a POST.
   * @returns {Promise<any>}
   */
  async request(path, body) {
    const response = await this.#fetch(
      `api/${path}`,
      body === undefined ? {} : { method: "POST", body: JSON.stringify(body) },
    );
    if (response.ok) return response.json();
    const refusal = await response.json().catch(() => ({}));
    throw new Error(refusal.detail ?? `The daemon answered with status ${response.status}.`);
  }

  /** Resolves once the daemon has answered, and so after all that it had sent by then. */
  ping() {
    return this.call("initialize", HELLO);
  }

  /**
   * @param {(news: Notification["params"]) => void} listener
   * @param {AbortSignal} signal
   */
  listen(listener, signal) {
    this.addEventListener("message", (event) => listener(/** @type {CustomEvent} */ (event).detail), { signal });
  }

  /**
   * @param {string} path
   * @param {RequestInit} [init]
   */
  #fetch(path, init) {
    return fetch(path, {
      ...init,
      headers: { authorization: `Bearer ${this.#token}`, "content-type": "application/json" },
    });
  }

  #dial() {
    const address = new URL("rpc", location.href);
    address.protocol = address.protocol.replace("http", "ws");
    const socket = (this.#socket = new WebSocket(address, ["drover", `bearer.${this.#token}`]));
    this.#silentBeats = 0;
    socket.onopen = () => this.#greet().catch(() => socket.close());
    socket.onmessage = ({ data }) => this.#take(JSON.parse(data));
    socket.onclose = () => this.#drop();
  }

  async #greet() {
    this.welcome = await this.ping();
    [this.isUp, this.#wait] = [true, RETRY_MS.first];
    this.dispatchEvent(new Event("up"));
  }

  /** @param {{ id?: number, result?: unknown, error?: { message: string }, method?: string, params?: unknown }} frame */
  #take({ id = 0, result, error, method, params }) {
    this.#silentBeats = 0;
    if (method === "session/message") this.dispatchEvent(new CustomEvent("message", { detail: params }));
    if (method) return;
    if (error) this.#pending.get(id)?.reject(new Error(error.message));
    else this.#pending.get(id)?.resolve(result);
    this.#pending.delete(id);
  }

  #beat() {
    if (++this.#silentBeats > 2) this.#drop();
    else if (this.isUp) this.ping().catch(() => {});
  }

  async #drop() {
    if (!this.#socket) return;
    Object.assign(this.#socket, { onopen: null, onmessage: null, onclose: null }).close();
    [this.#socket, this.isUp] = [undefined, false];
    this.#pending.forEach(({ reject }) => reject(new Error("The connection to the daemon was lost.")));
    this.#pending.clear();
    // A page is not told why a WebSocket failed.
    const probe = await this.#fetch("app/icon.svg").catch(() => undefined);
    if (probe?.status === 401) return void this.dispatchEvent(new Event("refused"));
    this.dispatchEvent(new Event("down"));
    setTimeout(() => this.#dial(), this.#wait);
    this.#wait = Math.min(this.#wait * 2, RETRY_MS.longest);
  }
}
