// The choice of a session's model and autonomy, before it starts and while it runs.

import { fill, h } from "../dom.js";
import { lastPart } from "../format.js";
import { attempt, button, dialog, field, form } from "../widgets.js";

/**
 * @import { Autonomy, Report } from "#protocol"
 * @import { Follower } from "./follower.js"
 */

/** @type {Record<Autonomy, string>} What runs unasked, from the least to the most. */
const LEVELS = {
  off: "Off: only reads",
  low: "Low: edits files",
  medium: "Medium: builds, commits",
  high: "High: everything",
};

/** @param {string} unset What to call the lack of a choice. */
export function autonomyMenu(unset) {
  const options = Object.entries(LEVELS).map(([value, label]) => h("option", { value }, label));
  return h(
    "select",
    { "aria-label": "Autonomy", title: "What may run without asking" },
    h("option", { value: "" }, unset),
    options,
  );
}

/** @param {Report | null} report */
export function modelOptions(report) {
  const names = report && "models" in report ? report.models.flatMap(({ models }) => models) : [];
  return names.map((value) => h("option", { value }));
}

/** @param {Follower} session */
function chooseModel(session) {
  const known = h("datalist", { id: "models" });
  const input = h("input", {
    list: "models",
    required: true,
    placeholder: "provider/id",
    autocapitalize: "off",
    spellcheck: "false",
  });
  const submit = async () => {
    const model = input.value.trim();
    await session.send({ set_model: { model, effort: null } });
    own.close();
  };
  const now = session.status?.model ?? session.conversation.model;
  const own = dialog(
    "Change the model",
    now && h("p", "muted", `It is ${now} now.`),
    form("stack", submit, field("Model", input), known, h("button", "button primary", "Use it")),
  );
  input.focus();
  attempt(async () => fill(known, modelOptions(await session.send({ query: "models" }))));
}

/**
 * @param {() => Follower} follower
 * @returns {{ elements: HTMLElement[], draw: () => void }}
 */
export function sessionControls(follower) {
  const autonomy = autonomyMenu("Autonomy");
  // A phone has room only for the names.
  if (matchMedia("(width < 500px)").matches)
    for (const option of autonomy.options) [option.text] = option.text.split(":");
  const model = button("Model", () => chooseModel(follower()), "quiet model");
  const spec = button("Plan", () => follower().send({ set_spec_mode: !follower().status?.spec_mode }), "quiet");
  spec.title = "Stay read-only until a plan is approved";
  /** @type {unknown} */
  let shown = null;
  autonomy.addEventListener("change", async () => {
    await attempt(() => follower().send({ set_autonomy: /** @type {Autonomy} */ (autonomy.value) }));
    shown = null;
    draw();
  });
  function draw() {
    const { status, conversation } = follower();
    const name = status?.model ?? conversation.model;
    model.title = name;
    if (model.textContent !== lastPart(name || "Model")) fill(model, h("span", {}, lastPart(name || "Model")));
    spec.ariaPressed = String(status?.spec_mode ?? false);
    if (shown === status?.autonomy) return;
    autonomy.value = (shown = status?.autonomy) ?? "";
    const cap = Object.keys(LEVELS).indexOf(status?.autonomy_cap ?? "high");
    [...autonomy.options].forEach((option, at) => (option.disabled = at === 0 || at > cap + 1));
  }
  return { elements: [model, autonomy, spec], draw };
}
