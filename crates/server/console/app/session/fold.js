// Folds a session's updates into what has happened and what is happening. It knows nothing of the page.

/**
 * @import { Call, Entry, Job, Outcome, Progress, Question, Reply, Todo, Update, Usage } from "#protocol"
 * @typedef {{ kind: "prompt", seq: number, text: string, pictures: number }} PromptItem
 * @typedef {{ kind: "answer" | "thought", text: string }} WordsItem
 * @typedef {{ kind: "plan", title: string, text: string }} PlanItem
 * @typedef {{ kind: "note", tone: "muted" | "warn" | "bad", text: string }} NoteItem
 * @typedef {object} CallItem
 * @property {"call"} kind
 * @property {Call} call
 * @property {string} output While it runs, the end of what it has printed. Afterwards, its result.
 * @property {CallItem[]} inner The calls that a script made.
 * @property {CallItem} [parent]
 * @property {number} [began] When it passed the gate, which leaves out any wait for approval.
 * @property {number} [ended]
 * @property {Outcome} [outcome]
 * @property {string} [change] A unified diff. The log has only the call's arguments.
 * @property {boolean} [unconfined]
 * @typedef {PromptItem | WordsItem | PlanItem | NoteItem | CallItem} Item
 */

const KEPT_OUTPUT = 8000;
/** @type {Record<Outcome, string>} */
const JOB_ENDS = { ok: "has finished", interrupted: "was stopped", failed: "has failed", denied: "has failed" };

export class Conversation {
  /** @type {Item[]} */
  items = [];
  /** @type {Set<Item>} Those that have changed since the page last emptied this. */
  touched = new Set();
  /** @type {PromptItem[]} Prompts that wait for the turn's next step. */
  steering = [];
  /** @type {Map<string, Question>} */
  questions = new Map();
  /** @type {Map<string, Job>} */
  jobs = new Map();
  /** @type {Map<string, boolean>} Each subagent that has been heard from, and whether it is still at work. */
  agents = new Map();
  /** @type {Todo[]} */
  todos = [];
  /** @type {number | undefined} When the running turn began. */
  began;
  /** What holds the turn up. */
  delay = "";
  /** @type {number | undefined} */
  lastSeq;
  title = "";
  model = "";
  tokens = 0;
  cost = 0;
  /** @type {Partial<Record<WordsItem["kind"], WordsItem>>} What the model is still writing. */
  #writing = {};
  /** @type {Map<string, CallItem>} */
  #calls = new Map();

  /** @param {Update} update */
  apply(update) {
    if ("entry" in update) this.enter(update.entry);
    else if ("progress" in update) this.#progress(update.progress);
    else if ("subagent" in update) this.agents.set(update.subagent.agent, update.subagent.entry.type !== "stopped");
  }

  /** @param {Entry} entry */
  enter(entry) {
    if (this.lastSeq !== undefined && entry.seq <= this.lastSeq) return;
    this.lastSeq = entry.seq;
    switch (entry.type) {
      case "configured":
        this.model = entry.stands_for ?? entry.model;
        break;
      case "renamed":
        this.title = entry.title;
        break;
      case "prompted":
        this.title ||= entry.text.slice(0, 200);
        this.steering.push({ kind: "prompt", seq: entry.seq, text: entry.text, pictures: entry.images?.length ?? 0 });
        if (this.began === undefined) this.#deliver(entry.at);
        break;
      case "prepared":
        if (entry.dropped) this.steering = this.steering.filter(({ seq }) => seq !== entry.prompt);
        break;
      case "delivered":
      case "compaction_asked":
        this.#deliver(entry.at);
        break;
      case "replied":
        this.#reply(entry.reply);
        break;
      case "called":
        this.#addCall(entry.call, this.#calls.get(entry.parent));
        break;
      case "user_called":
        this.#addCall(entry.call);
        break;
      case "call_started":
        this.#change(entry.id, { began: entry.at, unconfined: entry.unconfined });
        break;
      case "call_ended":
        this.#change(entry.id, { ended: entry.at, outcome: entry.outcome, output: entry.text });
        for (const fact of entry.facts ?? []) if (fact.type === "todos") this.todos = fact.todos;
        break;
      case "asked":
        this.questions.set(entry.id, entry.question);
        if (entry.question.type === "plan") {
          const { title, plan } = entry.question;
          this.items.push({
            kind: "plan",
            title,
            text: plan.startsWith(`# ${title}\n`) ? plan.slice(title.length + 3) : plan,
          });
        }
        break;
      case "answered":
        this.questions.delete(entry.id);
        break;
      case "job_started":
        this.jobs.set(entry.id, entry);
        break;
      case "job_ended":
        this.note("muted", `${entry.id} ${JOB_ENDS[entry.outcome]}: ${this.jobs.get(entry.id)?.description ?? ""}`);
        this.jobs.delete(entry.id);
        break;
      case "spent":
        this.#spend(entry.usage, entry.cost_usd);
        break;
      case "noticed":
        this.note("muted", `drover told the model: ${entry.text}`);
        break;
      case "routed":
        this.note("muted", `auto chose ${entry.model}: ${entry.reason}`);
        break;
      case "failed_over":
        this.note("warn", `${entry.to} takes over from ${entry.from}: ${entry.reason}`);
        break;
      case "compacted":
        this.delay = "";
        this.note("muted", "The history is compacted.");
        break;
      case "rewound":
        this.note("muted", "The session was rewound.");
        break;
      case "stopped":
        [this.began, this.delay, this.#writing] = [undefined, "", {}];
        // Those that drover died in have no answer.
        if (entry.cause === "interrupted") this.questions.clear();
        if (entry.cause !== "completed")
          this.note(entry.cause === "interrupted" ? "muted" : "bad", entry.detail ?? entry.cause);
    }
  }

  /**
   * @param {NoteItem["tone"]} tone
   * @param {string} text
   */
  note(tone, text) {
    this.items.push({ kind: "note", tone, text });
  }

  /** Forgets the reply that is being written, since it will be sent again from its start. */
  unwrite() {
    const { answer, thought } = this.#writing;
    this.items = this.items.filter((item) => item !== answer && item !== thought);
    this.#writing = {};
  }

  /** @param {Progress} progress */
  #progress(progress) {
    switch (progress.type) {
      case "text":
      case "reasoning":
        this.#words(progress.type === "text" ? "answer" : "thought").text += progress.delta;
        break;
      case "retrying":
        this.unwrite();
        this.delay = `Trying again (attempt ${progress.attempt + 1}): ${progress.reason}`;
        break;
      case "compacting":
        this.delay = "Summarising the history";
        break;
      case "output": {
        const item = this.#calls.get(progress.call);
        if (item && !item.outcome)
          this.#change(progress.call, { output: (item.output + progress.text).slice(-KEPT_OUTPUT) });
        break;
      }
      case "change":
        this.#change(progress.call, { change: progress.diff });
        break;
      case "warning":
        // Those of a session's start come again with each reconnection.
        if (!this.items.some((item) => item.kind === "note" && item.text === progress.message))
          this.note("warn", progress.message);
    }
  }

  /** @param {number} at */
  #deliver(at) {
    this.items.push(...this.steering.splice(0));
    this.began ??= at;
  }

  /** @param {WordsItem["kind"]} kind */
  #words(kind) {
    let item = this.#writing[kind];
    if (!item) {
      const { answer } = this.#writing;
      item = this.#writing[kind] = { kind, text: "" };
      this.items.splice(answer ? this.items.lastIndexOf(answer) : this.items.length, 0, item);
    }
    this.delay = "";
    this.touched.add(item);
    return item;
  }

  /** @param {Reply} reply */
  #reply({ reasoning = "", text = "", calls = [], usage, cost_usd, model }) {
    if (reasoning.trim() || this.#writing.thought) this.#words("thought").text = reasoning;
    if (text.trim() || this.#writing.answer) this.#words("answer").text = text;
    [this.#writing, this.delay] = [{}, ""];
    this.model ||= model;
    calls.forEach((call) => this.#addCall(call));
    this.#spend(usage, cost_usd ?? 0);
  }

  /**
   * @param {Usage} usage
   * @param {number} cost
   */
  #spend(usage, cost) {
    this.tokens +=
      usage.input_tokens + usage.output_tokens + usage.cache_read_input_tokens + usage.cache_creation_input_tokens;
    this.cost += cost;
  }

  /**
   * @param {Call} call
   * @param {CallItem} [parent]
   */
  #addCall(call, parent) {
    /** @type {CallItem} */
    const item = { kind: "call", call, output: "", inner: [], parent };
    this.#calls.set(call.id, item);
    (parent?.inner ?? this.items).push(item);
    this.#change(call.id, {});
  }

  /**
   * @param {string} id
   * @param {Partial<CallItem>} change
   */
  #change(id, change) {
    const changed = this.#calls.get(id);
    if (changed) Object.assign(changed, change);
    for (let item = changed; item; item = item.parent) this.touched.add(item);
  }
}
