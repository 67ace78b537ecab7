// A session as its client sees it: prompts go in, and messages come out.

import { Readable } from "node:stream";
import { DroverError, type Peer, reason } from "./peer.js";
import type * as protocol from "./protocol.js";
import { jsonSchema, parse, type Schema } from "./tool.js";

export type OnQuestion = (question: protocol.Question) => protocol.Answer | Promise<protocol.Answer>;
type Prompt = string | protocol.NewPrompt;

const whole = (prompt: Prompt): protocol.NewPrompt => (typeof prompt === "string" ? { text: prompt } : prompt);
const inbox = (): Readable => new Readable({ objectMode: true, read: () => undefined });

export class Session {
  readonly id: string;
  readonly cwd: string;
  readonly #peer: Peer;
  readonly #onQuestion: OnQuestion | undefined;
  readonly #backlog = inbox();
  readonly #inboxes = new Set([this.#backlog]);
  #following = false;

  /** @internal */
  constructor(peer: Peer, joined: protocol.Joined, onQuestion?: OnQuestion) {
    this.id = joined.session;
    this.cwd = joined.cwd;
    this.#peer = peer;
    this.#onQuestion = onQuestion;
  }

  /** Runs a turn to its end, whose `cause` says whether it went well. During a turn, it steers. */
  run(prompt: Prompt): Promise<protocol.Ending> {
    if (!this.#following) this.#inboxes.delete(this.#backlog);
    return this.#request("session/prompt", { prompt: whole(prompt) });
  }

  /** As `run`, and gives each update. If you stop reading, the turn goes on. */
  async *stream(prompt: Prompt): AsyncGenerator<protocol.Update, protocol.Ending> {
    const own = inbox();
    const ending = this.run(prompt);
    const end = () => this.#inboxes.delete(own) && own.push(null);
    ending.then(end, end);
    this.#inboxes.add(own);
    for await (const message of this.#drain(own)) if ("update" in message) yield message.update;
    return ending;
  }

  /** Runs a turn whose answer must fit the schema. */
  async ask<T>(prompt: Prompt, schema: Schema<T>): Promise<T> {
    const { cause, detail, summary } = await this.run({ ...whole(prompt), output_schema: jsonSchema(schema) });
    if (summary.output === undefined) throw new DroverError(`the turn gave no answer (${cause}). ${detail}`);
    return parse(schema, summary.output);
  }

  /** Every message until the session ends. Before any prompt, it starts with the conversation so far. */
  messages(): AsyncGenerator<protocol.ServerMessage> {
    this.#following = true;
    this.#inboxes.add(this.#backlog);
    return this.#drain(this.#backlog);
  }

  /** Sends any message, and gives its report if it has one. */
  send(message: protocol.ClientMessage): Promise<protocol.Report | null> {
    return this.#request("session/send", { message });
  }

  /** Ends the running turn. */
  async cancel(): Promise<void> {
    await this.send({ operate: { type: "cancel" } });
  }

  /** Stops following the session, which goes on. */
  async leave(): Promise<void> {
    await this.#request("session/leave");
    this.end();
  }

  /** Ends its turn and its jobs. It can be resumed. */
  async close(): Promise<void> {
    await this.#request("session/close");
  }

  /** @internal */
  end(): void {
    this.#inboxes.add(this.#backlog).forEach((own) => own.push(null));
    this.#inboxes.clear();
  }

  /** @internal */
  receive(message: protocol.ServerMessage): void {
    this.#inboxes.forEach((own) => own.push(message));
    const ask = this.#onQuestion;
    if (ask) openQuestions(message).forEach((question, id) => void this.#answer(ask, id, question));
  }

  async #answer(ask: OnQuestion, id: string, question: protocol.Question): Promise<void> {
    const reply = (answer: protocol.Answer) => this.send({ operate: { type: "answer", id, answer } });
    try {
      await reply(await ask(question));
    } catch (error) {
      process.emitWarning(`onQuestion failed, so the call is denied: ${reason(error)}`);
      await reply("nobody").catch(() => undefined);
    }
  }

  #request<T>(method: string, params: object = {}): Promise<T> {
    return this.#peer.request(method, { session: this.id, ...params });
  }

  async *#drain(own: Readable): AsyncGenerator<protocol.ServerMessage> {
    try {
      yield* own.iterator({ destroyOnReturn: false });
    } finally {
      this.#inboxes.delete(own);
    }
  }
}

function openQuestions(message: protocol.ServerMessage): Map<string, protocol.Question> {
  const latest = "update" in message && "entry" in message.update ? [message.update.entry] : [];
  const open = new Map<string, protocol.Question>();
  for (const entry of "opened" in message ? message.opened.entries : latest) {
    if (entry.type === "asked") open.set(entry.id, entry.question);
    else if (entry.type === "answered") open.delete(entry.id);
    else if (entry.type === "stopped" && entry.cause === "interrupted") open.clear();
  }
  return open;
}
