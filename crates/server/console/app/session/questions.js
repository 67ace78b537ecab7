// The cards that wait for the user: approvals, plans, the model's questions and workspace trust.

import { drawDiff, parse } from "../diff.js";
import { h } from "../dom.js";
import { duration, relative, visible } from "../format.js";
import { highlight } from "../highlight.js";
import { button, form } from "../widgets.js";

/**
 * @import { Answer, Approval, Effect, Question } from "#protocol"
 * @import { Follower } from "./follower.js"
 */

/** @type {[Effect["type"], string][]} The first that a call has names it. */
const DEEDS = [
  ["run", "run this command"],
  ["write", "make this change"],
  ["fetch", "reach the network"],
  ["connect", "reach the network"],
];

/**
 * @param {Follower} session
 * @param {string} id
 * @param {Question} question
 * @param {boolean} isManager
 */
export function ask(session, id, question, isManager) {
  /** @type {(label: string, answer: Answer, classes?: string) => HTMLElement} */
  const offer = (label, answer, classes) => button(label, () => session.answer(id, answer), classes);
  /** @type {(placeholder: string, label: string, otherwise?: Answer) => HTMLElement} */
  const inWords = (placeholder, label, otherwise) => {
    const input = h("input", { placeholder, "aria-label": placeholder, required: !otherwise });
    const submit = () => session.answer(id, input.value.trim() || !otherwise ? { text: input.value } : otherwise);
    return form("words", submit, input, h("button", "button", label));
  };
  switch (question.type) {
    case "approval": {
      const always = isManager && question.always;
      const choices = [
        offer("Approve", "approve", "primary"),
        always && offer("Always", "always"),
        inWords("Say why not (optional)", "Deny", "deny"),
      ];
      const { risk, rule, timeout_ms } = question;
      const why = h(
        "p",
        {},
        h("span", `badge ${risk}`, risk === "off" ? "Needs approval" : `Risk ${risk}`),
        " ",
        quoting(rule),
      );
      const lasting = always && h("p", {}, "“Always” allows ", quoting(always), " from now on.");
      const deadline = timeout_ms ? h("p", {}, `It is denied if ${duration(timeout_ms)} pass.`) : null;
      return card(
        title(question),
        subject(question, session.folder),
        why,
        lasting,
        deadline,
        h("div", "choices", choices),
      );
    }
    case "plan":
      return card(
        "Go ahead with this plan?",
        h("div", "choices", offer("Approve", "approve", "primary"), inWords("What should change?", "Keep planning")),
      );
    case "choice":
      return card(
        question.question,
        h(
          "div",
          "options",
          question.options.map((text) => offer(text, { text })),
        ),
        inWords("Your own answer", "Answer"),
      );
    default:
      return card("This question needs a newer console");
  }
}

/**
 * @param {Follower} session
 * @param {string[]} wants
 * @param {boolean} isManager
 */
export function askTrust(session, wants, isManager) {
  return card(
    "Do you trust this project’s settings?",
    h("p", {}, "They ask for more than drover grants by itself.", !isManager && " Only a manager can trust them."),
    h("div", "subject", h("pre", {}, visible(wants.join("\n")))),
    h(
      "div",
      "choices",
      button("Go on without them", () => session.trust(false), "primary"),
      isManager && button("Trust them", () => session.trust(true)),
    ),
  );
}

/**
 * @param {string} title
 * @param {import("../dom.js").Child[]} children
 */
function card(title, ...children) {
  return h(
    "section",
    { class: "question", role: "group", "aria-label": title },
    h("h2", { role: "alert" }, title),
    ...children,
  );
}

/**
 * Sets off what is in backticks. Beyond one pair, they may be the command's own, and all are shown.
 * @param {string} sentence
 */
function quoting(sentence) {
  const parts = visible(sentence).split("`");
  return parts.length === 3 ? [parts[0], h("code", {}, parts[1]), parts[2]] : parts.join("`");
}

/** @param {Approval} approval */
function title({ effects, unconfined, tool, agent }) {
  const deed = DEEDS.find(([type]) => effects.some((effect) => effect.type === type))?.[1] ?? `use ${tool}`;
  return `May ${agent ?? "drover"} ${unconfined ? "run this command outside the sandbox" : deed}?`;
}

/**
 * @param {Approval} approval
 * @param {string} folder
 */
function subject({ effects, diff }, folder) {
  const line = (/** @type {string} */ label, /** @type {string} */ what) =>
    h("pre", {}, h("span", "muted", `${label} `), visible(what));
  const written = effects.flatMap((effect) => (effect.type === "write" ? relative(effect.path, folder) : []));
  const lines = effects.flatMap((effect) => {
    switch (effect.type) {
      case "run": {
        const where = relative(effect.cwd, folder);
        return [h("pre", {}, highlight(visible(effect.command), "sh")), where !== folder && line("in", where)];
      }
      case "read":
        return !written.includes(relative(effect.path, folder)) && line("read", relative(effect.path, folder));
      case "write":
        return line("write", relative(effect.path, folder));
      case "mcp":
        return line("call", `${effect.tool} of ${effect.server} ${JSON.stringify(effect.arguments, null, 2)}`);
      case "type":
        return line("type into", effect.job);
      case "fetch":
        return line("fetch", effect.url);
      case "connect":
        return line("connect to", effect.host);
      default:
        return line("do", JSON.stringify(effect));
    }
  });
  return h(
    "div",
    { class: "subject", tabindex: 0 },
    lines,
    diff && drawDiff(parse(diff), written.length === 1 ? written[0] : ""),
  );
}
