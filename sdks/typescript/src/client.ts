// A connection to a daemon, which hands each message to its session.

import { spawn } from "node:child_process";
import { type EventEmitter, once } from "node:events";
import { createConnection } from "node:net";
import { resolve } from "node:path";
import { createInterface } from "node:readline";
import type { Readable, Writable } from "node:stream";
import { WebSocket } from "ws";
import { DroverError, type Params, Peer, reason, type Transport } from "./peer.js";
import type * as protocol from "./protocol.js";
import { type OnQuestion, Session } from "./session.js";
import type { Tool } from "./tool.js";

const PROTOCOL = 1;

/** Give `cwd` for a new session, or `resume` or `fork` with a session's id. */
export interface OpenOptions extends Omit<protocol.SessionOptions, "tools"> {
  cwd?: string;
  resume?: string;
  fork?: string;
  tools?: Tool[];
  /** Answers approvals, plans and choices. Without it, what needs approval is denied. */
  onQuestion?: OnQuestion;
}

/** It keeps the program alive until `close` is called. */
export class Client {
  readonly #peer: Peer;
  readonly #routes = new Map<string, { session: Session; tools: Tool[] }>();

  private constructor(transport: Transport) {
    this.#peer = new Peer(transport, {
      notified: ({ method, params }) => {
        if (method !== "session/message") return;
        this.#routes.get(params.session)?.session.receive(params.message);
        if ("closed" in params.message) this.#forget(params.session);
      },
      called: async ({ method, params }) => {
        if (method !== "tool/call") throw new DroverError(`this client does not answer ${method}`);
        const tool = this.#routes.get(params.session)?.tools.find((it) => it.declaration.name === params.name);
        if (!tool) throw new DroverError(`this client has no tool named ${params.name}`);
        return tool.run(params.arguments);
      },
      disconnected: () => this.#routes.forEach((_, id) => this.#forget(id)),
    });
  }

  /** Runs a daemon that ends with this client: `$DROVER_BIN`, or else `drover` on the path. */
  static async start(): Promise<Client> {
    const program = process.env.DROVER_BIN ?? "drover";
    const child = spawn(program, ["daemon", "stdio"], { stdio: ["pipe", "pipe", "inherit"] });
    await ready(child, "spawn", (why) => `cannot run ${program}: ${why}`);
    return Client.#over(lines(child.stdout, child.stdin, child));
  }

  /** Connects to a daemon's socket, which is `daemon/socket` in drover's folder. */
  static async connect(path: string): Promise<Client> {
    const socket = createConnection({ path });
    await ready(socket, "connect", (why) => `no daemon answers at ${path}: ${why}. Run \`drover daemon start\``);
    return Client.#over(lines(socket, socket, socket));
  }

  /** Connects to a daemon's URL, as `drover daemon status` prints it. */
  static async dial(url: string, token: string): Promise<Client> {
    const address = `${url.replace(/\/$/, "").replace(/^http/, "ws")}/rpc`;
    const socket = new WebSocket(address, { headers: { authorization: `Bearer ${token}` }, maxPayload: 0 });
    await ready(socket, "open", (why) => `cannot connect to ${url}: ${why}`);
    return Client.#over({
      listen: (received) => socket.on("message", (data) => received(data.toString())),
      write: (text) => socket.send(text),
      close: () => socket.close(),
      closed: closing(socket),
    });
  }

  static async #over(transport: Transport): Promise<Client> {
    const client = new Client(transport);
    try {
      await client.request("initialize", { protocol: PROTOCOL, client: "sdk" });
    } catch (error) {
      await client.close();
      throw error;
    }
    return client;
  }

  open({ cwd, resume, fork, tools = [], onQuestion, ...rest }: OpenOptions): Promise<Session> {
    const options = { attended: onQuestion && true, ...rest, tools: tools.map((it) => it.declaration) };
    return this.#join("session/open", { cwd: cwd && resolve(cwd), resume, fork, options }, tools, onQuestion);
  }

  /** Follows a session without running it. With `after`, only later entries come. */
  watch(id: string, after?: number): Promise<Session> {
    return this.#join("session/watch", { session: id, after }, []);
  }

  /** The newest sessions, of one directory or of all. */
  sessions(cwd?: string): Promise<protocol.Listed[]> {
    return this.#peer.request("session/list", { cwd: cwd && resolve(cwd) });
  }

  /** Calls any method of the protocol. */
  request<M extends protocol.Method["method"]>(method: M, params: Params<M>): Promise<unknown> {
    return this.#peer.request(method, params);
  }

  /** Ends the connection. The sessions of a shared daemon go on. */
  close(): Promise<void> {
    return this.#peer.close();
  }

  #join(method: string, params: object, tools: Tool[], onQuestion?: OnQuestion): Promise<Session> {
    return this.#peer.request(method, params, (joined) => {
      const session = new Session(this.#peer, joined as protocol.Joined, onQuestion);
      this.#forget(session.id);
      this.#routes.set(session.id, { session, tools });
      return session;
    });
  }

  #forget(id: string): void {
    this.#routes.get(id)?.session.end();
    this.#routes.delete(id);
  }
}

async function ready(source: EventEmitter, event: string, message: (why: string) => string): Promise<void> {
  await once(source, event).catch((error: unknown) => {
    throw new DroverError(message(reason(error)));
  });
}

/** An error is followed by `close`, which fails all that waits. */
const ignore = (): void => undefined;
const closing = (source: EventEmitter): Promise<unknown> =>
  new Promise((closed) => source.on("error", ignore).on("close", closed));

function lines(input: Readable, output: Writable, whole: EventEmitter): Transport {
  output.on("error", ignore);
  return {
    listen: (received) => createInterface({ input }).on("error", ignore).on("line", received),
    write: (text) => output.write(`${text}\n`),
    close: () => output.end(),
    closed: closing(whole),
  };
}
