// Mission Control: each mission's plan, workers, evidence and spend, and the orders that it takes.

import { fill, h, refresh } from "../dom.js";
import { ago, count, dollars, duration, lastPart, printed, reason, visible } from "../format.js";
import { icon } from "../icons.js";
import { markdown } from "../markdown.js";
import { figure, panel } from "../panels.js";
import { bar, blank, button, dialog, field, form } from "../widgets.js";

/**
 * @import { Evidence, Feature, Milestone, Mission, MissionOrder, MissionState, Stage } from "#protocol"
 * @typedef {(order: MissionOrder) => Promise<void>} Tell
 */

const POLL_MS = 1500;
/** @type {Record<MissionState, string>} */
const STATES = {
  planning: "Planning",
  awaiting_input: "Waits for your answers",
  awaiting_approval: "Waits for your approval",
  running: "Running",
  paused: "Paused",
  completed: "Complete",
  cancelled: "Cancelled",
};
/** @type {Record<Stage, import("../icons.js").Icon>} */
const MARKS = { pending: "circle", working: "spinner", checking: "spinner", done: "check" };

/** @param {import("../pages.js").Visit} visit */
export function show({ daemon, rest: id, signal }) {
  const [heading, body] = [h("div", "heading"), h("div", "board missions")];
  /** The features that the user has opened, and the plan as it was last drawn. */
  const [opened, plan] = [new Set(), { text: "", page: h("section") }];
  /** @type {Tell} */
  const tell = (order) => daemon.request(`v1/missions/${encodeURIComponent(id)}/orders`, order).then(load);

  async function load() {
    /** @type {{ missions: Mission[] }} */
    const { missions } = await daemon.request("v1/missions");
    const mission = missions.find((mission) => mission.id === id);
    const facts = mission && h("p", "facts", mission.branch, h("span", "minor", lastPart(mission.repository)));
    refresh(heading, h("h1", {}, mission?.title ?? "Missions"), facts);
    if (!id) return refresh(body, list(missions));
    if (!mission) throw new Error("There is no such mission.");
    if (plan.text !== mission.plan) [plan.text, plan.page] = [mission.plan, panel("The plan", markdown(mission.plan))];
    const isProposed = mission.state === "awaiting_approval";
    const progress = isProposed ? [] : mission.milestones.map((own) => milestone(own, opened));
    refresh(body, standing(mission, tell), figures(mission), workers(mission), progress, plan.text && plan.page);
  }

  async function poll() {
    await load().catch((error) => fill(body, blank("Missions cannot be shown", h("p", {}, reason(error)))));
    setTimeout(() => signal.aborted || poll(), POLL_MS);
  }
  poll();
  return h("div", "page", bar(heading), h("div", "scroller", body));
}

/** @param {Mission[]} missions */
function list(missions) {
  if (!missions.length)
    return blank("No missions yet", h("p", {}, "Start one with /mission, or drover mission start."));
  const row = (/** @type {Mission} */ { id, title, state, repository, cost_usd, created_at }) =>
    h(
      "a",
      { class: "row", href: `#/missions/${id}` },
      h("b", {}, title),
      h("span", `state ${state}`, STATES[state]),
      h("small", {}, [lastPart(repository), dollars(cost_usd), ago(created_at)].join(" · ")),
    );
  return panel("All missions", h("div", {}, missions.map(row)));
}

/**
 * @param {Mission} mission
 * @param {Tell} tell
 */
function standing({ state, reason, questions, plan, plan_file }, tell) {
  /**
   * @param {string} label
   * @param {"steer" | "replan"} type
   * @param {string} question
   */
  const say = (label, type, question, classes = "") =>
    button(label, () => ask(question, (text) => tell({ type, text })), classes);
  const cancel = () => {
    const end = () => tell({ type: "cancel" }).then(() => own.close());
    const own = dialog("End it for good?", h("p", {}, "Its branch stays."), button("Cancel the mission", end));
  };
  const resume = (/** @type {string} */ label) => button(label, () => tell({ type: "resume", plan }), "primary");
  const [steer, replan] = [
    say("Steer", "steer", "What should every agent know?"),
    say("Re-plan", "replan", "What should change?"),
  ];
  const pause = button("Pause", () => tell({ type: "pause" }));
  const orders = {
    planning: [steer, pause],
    awaiting_input: [say("Answer", "steer", "Your answers", "primary")],
    awaiting_approval: [resume("Approve"), say("Ask for changes", "steer", "What should change?")],
    running: [steer, replan, pause],
    paused: [resume("Resume"), steer, replan],
    completed: [replan],
    cancelled: [],
  }[state];
  const isOver = state === "completed" || state === "cancelled";
  return h(
    "section",
    "panel",
    h("div", "row", h("b", `state ${state}`, STATES[state]), orders, !isOver && button("Cancel", cancel, "quiet")),
    reason && h("pre", {}, printed(reason)),
    questions.map((question) => h("p", {}, question)),
    state === "awaiting_approval" && h("p", "muted", `You can edit ${plan_file} before you approve it.`),
  );
}

/**
 * @param {string} question
 * @param {(text: string) => Promise<void>} send
 */
function ask(question, send) {
  const text = h("textarea", { rows: 4, required: true });
  const submit = () => send(text.value).then(() => own.close());
  const controls = [field(question, text), h("button", { class: "button primary" }, "Send")];
  const own = dialog("Tell the mission", form("words", submit, controls));
}

/** @param {Mission} mission */
function figures({ milestones, cost_usd, budget_usd, elapsed_ms, conflicts, parallel }) {
  const features = milestones.flatMap(({ features }) => features);
  const done = features.filter(({ stage }) => stage === "done").length;
  return h(
    "div",
    "figures",
    figure("Features", `${done} of ${features.length}`, "merged and checked"),
    figure("Cost", dollars(cost_usd), budget_usd ? `of ${dollars(budget_usd)}` : "with no budget"),
    figure("Time", duration(elapsed_ms), "at work"),
    figure("Conflicts", String(conflicts), `${count(parallel, "agent")} at a time`),
  );
}

/** @param {Mission} mission */
function workers({ workers }) {
  const rows = workers.map(({ step, session, doing }) =>
    h(
      "a",
      { class: "row working", href: session ? `#/sessions/${session}` : undefined },
      icon("spinner"),
      h("b", {}, step),
      h("code", {}, doing),
    ),
  );
  return workers.length > 0 && panel("At work", h("div", {}, rows));
}

/**
 * @param {Milestone} milestone
 * @param {Set<string>} opened
 */
function milestone({ name, stage, features, evidence, remarks }, opened) {
  const content = h(
    "div",
    {},
    features.map((own) => feature(own, opened)),
    evidence.filter(({ passed }) => !passed).map(check),
    remarks.map((remark) => h("p", "muted", remark)),
  );
  return panel(
    name + { done: " · validated", checking: " · being validated", pending: "", working: "" }[stage],
    content,
  );
}

/**
 * @param {Feature} feature
 * @param {Set<string>} opened
 */
function feature({ id, stage, description, attempts, cost_usd, handoff, setback, flags, evidence, sessions }, opened) {
  const ontoggle = () => (own.open ? opened.add(id) : opened.delete(id));
  const summary = h(
    "summary",
    `row ${stage}`,
    icon(MARKS[stage]),
    h("b", {}, id),
    flags.length > 0 && h("span", "state paused", "Tests flagged"),
    attempts > 0 && h("small", {}, `${count(attempts, "attempt")} · ${dollars(cost_usd)}`),
  );
  const own = h(
    "details",
    { open: opened.has(id), ontoggle },
    summary,
    description && h("p", {}, description),
    handoff && h("p", "muted", `The worker says: ${handoff}`),
    setback && h("p", "state paused", setback.split("\n")[0]),
    flags.map((flag) => h("p", "state paused", flag)),
    evidence.map(check),
    sessions.map((session, at) => h("a", { href: `#/sessions/${session}` }, `Worker ${at + 1}`)),
  );
  return own;
}

/** @param {Evidence} evidence */
function check({ command, passed, output }) {
  const line = h(
    "p",
    `row ${passed ? "done" : "failed"}`,
    icon(passed ? "check" : "cross"),
    h("code", {}, visible(command)),
  );
  return h("div", {}, line, !passed && h("pre", {}, printed(output)));
}
