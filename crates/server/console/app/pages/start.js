// The first page: starts a session, and shows those that wait for the user or were used last.

import { fill, h, refresh } from "../dom.js";
import { ago, lastPart } from "../format.js";
import { ACTIVITIES, dot } from "../roster.js";
import { Composer, firstPrompts } from "../session/composer.js";
import { autonomyMenu, modelOptions } from "../session/controls.js";
import { bar, field } from "../widgets.js";

/** @import { Autonomy, Listed } from "#protocol" */

const RECENT = 4;
const AS_TYPED = { autocapitalize: "off", autocomplete: "off", spellcheck: "false" };

/** @param {import("../pages.js").Visit} visit */
export function show({ daemon, roster, query, signal }) {
  const [folders, models, recent] = [
    h("datalist", { id: "folders" }),
    h("datalist", { id: "models" }),
    h("div", "recent"),
  ];
  const usual = query.get("folder") ?? localStorage.getItem("folder") ?? "";
  const folder = h("input", { list: "folders", value: usual, placeholder: "/path/to/project", ...AS_TYPED });
  const model = h("input", {
    list: "models",
    value: localStorage.getItem("model") ?? "",
    placeholder: "As in the settings",
    ...AS_TYPED,
  });
  const autonomy = autonomyMenu("As in the settings");
  const spec = h("input", { type: "checkbox" });

  /** @param {import("../session/composer.js").Draft} prompt */
  async function start(prompt) {
    const [cwd, name] = [folder.value.trim(), model.value.trim()];
    if (!cwd) throw new Error("Give the folder to work in.");
    const level = /** @type {Autonomy | ""} */ (autonomy.value);
    const options = { attended: true, model: name || null, autonomy: level || null, spec: spec.checked };
    const { session } = await daemon.call("session/open", { cwd, options });
    localStorage.setItem("folder", cwd);
    localStorage.setItem("model", name);
    firstPrompts.set(session, prompt);
    location.hash = `#/sessions/${session}`;
  }

  /** Only a session can say which models its settings permit. One that is never used leaves nothing behind. */
  async function listModels() {
    if (models.firstChild) return;
    const { session } = await daemon.call("session/open", { cwd: folder.value.trim() });
    const report = await daemon
      .send(session, { query: "models" })
      .finally(() => daemon.call("session/close", { session }));
    fill(models, modelOptions(report));
  }
  // A name can still be typed, and a wrong folder is reported when the session starts.
  model.addEventListener("focus", () => listModels().catch(() => {}));

  roster.watch(() => {
    const { sessions } = roster;
    const known = [...new Set(sessions.map(({ cwd }) => cwd))];
    if (!folder.defaultValue && known.length) folder.defaultValue = known[0];
    refresh(
      folders,
      known.map((value) => h("option", { value })),
    );
    const asking = sessions.filter(({ activity }) => activity === "asking");
    const shown = [...new Set([...asking, ...sessions])].slice(0, Math.max(RECENT, asking.length));
    refresh(recent, shown.length > 0 && h("h2", {}, "Carry on"), shown.map(card));
  }, signal);

  const composer = new Composer("new", start, h("label", "toggle", spec, "Plan first"), h("span", "spacer"));
  composer.input.placeholder = "Describe a task, or ask about the code…";
  const choices = h(
    "div",
    "setup",
    field("Folder", folder),
    field("Model", model),
    field("Autonomy", autonomy),
    folders,
    models,
  );
  const column = h("div", "column", h("h1", {}, "What should drover do?"), composer.element, choices, recent);
  return h("div", "page start", bar(), h("div", "scroller", column));
}

/** @param {Listed} session */
function card({ id, title, cwd, activity, updated_at, last_answer }) {
  const isActive = activity === "asking" || activity === "working";
  return h(
    "a",
    { class: "card", href: `#/sessions/${id}` },
    h("b", {}, title || "Untitled"),
    h("p", {}, last_answer.replace(/[*`#|]/g, "")),
    h("small", {}, dot(activity), isActive && `${ACTIVITIES[activity]} · `, `${lastPart(cwd)} · ${ago(updated_at)}`),
  );
}
