// One end of a JSON-RPC connection, in which both ends make requests.

import type { Callback, Method, Notification, RpcError } from "./protocol.js";

const FAILED = 1;
const DISCONNECTED = 5;

/** A request failed. `code` is one of the protocol's. */
export class DroverError extends Error {
  override name = "DroverError";

  constructor(
    message: string,
    readonly code: number = FAILED,
  ) {
    super(message);
  }
}

export interface Transport {
  listen(received: (text: string) => void): void;
  write(text: string): void;
  close(): void;
  closed: Promise<unknown>;
}

export interface Listener {
  notified(notification: Notification): void;
  called(callback: Callback): Promise<unknown>;
  disconnected(): void;
}

interface Message {
  id?: number | null;
  method?: string;
  result?: unknown;
  error?: RpcError;
}

export type Params<M extends Method["method"]> = Extract<Method, { method: M }>["params"];

export const reason = (error: unknown): string => (error instanceof Error ? error.message : String(error));

export class Peer {
  readonly #transport: Transport;
  readonly #listener: Listener;
  readonly #waiting = new Map<number, (answer: Message) => void>();
  readonly #ended: Promise<void>;
  #lastId = 0;
  #open = true;
  #ending: RpcError = { code: DISCONNECTED, message: "the connection to the daemon has ended" };

  constructor(transport: Transport, listener: Listener) {
    this.#transport = transport;
    this.#listener = listener;
    transport.listen((text) => this.#handle(text));
    this.#ended = transport.closed.then(() => {
      this.#open = false;
      this.#waiting.forEach((settle) => settle({ error: this.#ending }));
      listener.disconnected();
    });
  }

  /** `then` makes the result, before any later message is handled. */
  request<T>(method: string, params: unknown, then = (result: unknown) => result as T): Promise<T> {
    return new Promise((resolve, reject) => {
      const settle = ({ result, error }: Message) =>
        error ? reject(new DroverError(error.message, error.code)) : resolve(then(result));
      if (!this.#open) return settle({ error: this.#ending });
      this.#write({ id: ++this.#lastId, method, params });
      this.#waiting.set(this.#lastId, settle);
    });
  }

  close(): Promise<void> {
    this.#transport.close();
    return this.#ended;
  }

  #write(message: object): void {
    const text = JSON.stringify({ jsonrpc: "2.0", ...message }).replace(ESCAPES, mend);
    // The daemon would hang up on it, and on all of this client's sessions with it.
    if (Buffer.byteLength(text) >= 32 << 20) throw new DroverError("a message may have at most 32 MB", 4);
    this.#transport.write(text);
  }

  #handle(text: string): void {
    let message: Message;
    try {
      message = JSON.parse(text) as Message;
    } catch {
      // The daemon died in the middle of a line.
      return this.#transport.close();
    }
    const { id, method, error } = message;
    if (id == null) {
      if (error) this.#ending = error;
      else this.#listener.notified(message as Notification);
    } else if (method) {
      this.#listener
        .called(message as Callback)
        .then((result) => this.#write({ id, result: result ?? null }))
        .catch((error: unknown) => this.#write({ id, error: { code: FAILED, message: reason(error) } }));
    } else {
      this.#waiting.get(id)?.(message);
      this.#waiting.delete(id);
    }
  }
}

/** JSON.stringify escapes a surrogate only when it is alone, as in a string that was cut, and that is no valid text. */
const ESCAPES = /\\(?:\\|ud[89a-f][0-9a-f]{2})/g;

function mend(escape: string): string {
  return escape.length > 2 ? "\ufffd" : escape;
}
