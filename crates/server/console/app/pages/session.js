// One session: its transcript, whatever waits for the user, and the box to steer it from.

import { fill, h, refresh } from "../dom.js";
import { compact, dollars, lastPart, percent } from "../format.js";
import { icon } from "../icons.js";
import { Composer, firstPrompts } from "../session/composer.js";
import { sessionControls } from "../session/controls.js";
import { rename, share, showChanges } from "../session/dialogs.js";
import { Follower } from "../session/follower.js";
import { ask, askTrust } from "../session/questions.js";
import { Transcript } from "../session/transcript.js";
import { attempt, bar, blank, button } from "../widgets.js";

/** @import { Visit } from "../pages.js" */

const TODO_MARKS = /** @type {const} */ ({ pending: "circle", in_progress: "chevron", completed: "check" });

/** @param {Visit} visit */
export function show(visit) {
  return new SessionPage(visit).element;
}

class SessionPage {
  #heading = h("div", "heading");
  #activity = h("div", "activity");
  #todos = h("details", "todos");
  #background = h("div", "background");
  #question = h("div");
  #transcript = new Transcript(() => this.#draw());
  #controls = sessionControls(() => this.#session);
  #stop = button("Stop", () => this.#session.send({ operate: { type: "cancel" } }), "bare stop", "stop");
  #visit;
  /** @type {Follower} */
  #session;
  #composer;
  /** @type {unknown} What the card on show asks about. */
  #asked;
  #standing = "";
  #isDue = false;

  /** @param {Visit} visit */
  constructor(visit) {
    const { daemon, rest: id, signal } = (this.#visit = visit);
    const session = (this.#session = new Follower(daemon, id, signal, () => this.#changed()));
    const send = (/** @type {import("../session/composer.js").Draft} */ prompt) => {
      this.#transcript.toEnd();
      return session.send({ prompt });
    };
    this.#composer = new Composer(id, send, this.#controls.elements, h("span", "spacer"), this.#stop);
    const first = firstPrompts.get(id);
    if (first) this.#composer.set(first);

    const actions = session.isReadOnly
      ? h("span", "badge", "Read-only")
      : [
          button("Rename", () => rename(session), "bare", "pencil"),
          button("Changes", () => showChanges(session), "quiet shrinks", "diff"),
          button("Share", () => share(visit, session.id), "quiet shrinks", "share"),
        ];
    const dock = h(
      "div",
      "column dock",
      this.#background,
      this.#todos,
      !session.isReadOnly && [this.#question, this.#composer.element],
    );
    this.element = h("div", "page session", bar(this.#heading, actions), this.#transcript.element, dock);
    const clock = setInterval(() => this.#drawActivity(), 1000);
    signal.addEventListener("abort", () => clearInterval(clock));
    this.#draw();
  }

  /** A hidden tab gets no frames, so what must not wait for one is done here. */
  #changed() {
    const { id, status, conversation } = this.#session;
    if (this.#visit.signal.aborted) return;
    if (status && firstPrompts.has(id)) attempt(() => this.#begin());
    const standing = `${conversation.questions.size ? "● " : ""}${conversation.title.slice(0, 60) || "Session"} · drover`;
    if (standing + conversation.began !== this.#standing) this.#visit.roster.load();
    [document.title, this.#standing] = [standing, standing + conversation.began];
    if (!this.#isDue) requestAnimationFrame(() => this.#draw());
    this.#isDue = true;
  }

  /** A question of trust comes just after the status, and the first prompt waits for its answer. */
  async #begin() {
    await this.#visit.daemon.ping();
    if (!this.#session.trustWanted && firstPrompts.delete(this.#session.id)) this.#composer.element.requestSubmit();
  }

  #draw() {
    this.#isDue = false;
    const { conversation, folder, fault } = this.#session;
    const isBusy = conversation.began !== undefined;
    this.element.classList.toggle("lost", fault !== "");
    this.#stop.hidden = !isBusy;
    this.#composer.input.placeholder = isBusy ? "Steer the work…" : "Ask for something more…";
    this.#controls.draw();
    this.#drawHeading();
    this.#drawActivity();
    this.#drawWork();
    this.#drawQuestion();
    this.#transcript.draw(
      conversation,
      folder,
      isBusy && !fault && this.#activity,
      fault && blank("This session cannot be followed", h("p", {}, fault)),
    );
  }

  #drawHeading() {
    const { id, conversation, folder, status } = this.#session;
    const { title, tokens, cost } = conversation;
    const place = lastPart(folder) + (status?.branch ? ` (${status.branch})` : "");
    const facts = [
      id.includes("/") && h("a", { href: `#/sessions/${id.split("/")[0]}` }, "Back to its session"),
      folder && h("span", { class: "folder", title: folder }, icon("folder"), h("span", "title", place)),
      cost > 0 && h("span", {}, dollars(cost)),
      tokens > 0 && h("span", "minor", `${compact(tokens)} tokens`),
      status?.context_limit
        ? h("span", "minor", `context ${percent(status.context_tokens / status.context_limit)}`)
        : null,
      status?.sandbox === "none" && h("span", "warn", "no sandbox"),
    ];
    refresh(this.#heading, h("h1", {}, title || "Session"), h("p", "facts", facts));
  }

  #drawActivity() {
    const { conversation, status, isReadOnly } = this.#session;
    const { began = Date.now(), questions, delay } = conversation;
    const seconds = Math.max(0, Math.floor((Date.now() - began) / 1000));
    const clock = seconds < 60 ? `${seconds} s` : `${Math.floor(seconds / 60)} min`;
    const [state, words] = questions.size
      ? ["asking", "Waiting for an answer"]
      : status || isReadOnly
        ? ["working", delay || "Working"]
        : ["idle", "This turn runs in another process, or was cut off"];
    refresh(
      this.#activity,
      h("span", `dot ${state}`),
      h("span", {}, words),
      state === "working" && h("small", {}, clock),
    );
  }

  #drawWork() {
    const session = this.#session;
    const { todos, jobs, agents } = session.conversation;
    const done = todos.filter(({ status }) => status === "completed").length;
    const next =
      todos.find(({ status }) => status === "in_progress") ?? todos.find(({ status }) => status === "pending");
    this.#todos.hidden = !todos.length;
    refresh(
      this.#todos,
      h(
        "summary",
        {},
        icon("chevron"),
        h("b", {}, `${done} of ${todos.length} done`),
        h("span", {}, next?.content),
        h("progress", { value: done, max: todos.length }),
      ),
      h(
        "ul",
        {},
        todos.map(({ content, status }) => h("li", status, icon(TODO_MARKS[status]), content)),
      ),
    );
    const stopper = (/** @type {string} */ id) =>
      button(`Stop ${id}`, () => session.send({ stop_job: { id } }), "bare", "cross");
    refresh(
      this.#background,
      [...agents].map(
        ([id, works]) =>
          works && h("a", { class: "chip", href: `#/sessions/${session.id}/${id}` }, h("span", "dot working"), id),
      ),
      [...jobs.values()].map(({ id, description }) =>
        h(
          "span",
          "chip",
          h("span", "dot working"),
          h("span", "title", description),
          !session.isReadOnly && stopper(id),
        ),
      ),
    );
  }

  #drawQuestion() {
    const session = this.#session;
    const { trustWanted, conversation } = session;
    const [first] = conversation.questions;
    const asked = trustWanted ?? first?.[1];
    if (asked === this.#asked) return;
    this.#asked = asked;
    const isManager = this.#visit.daemon.welcome.role === "manager";
    if (trustWanted) fill(this.#question, askTrust(session, trustWanted, isManager));
    else fill(this.#question, first && ask(session, ...first, isManager));
  }
}
