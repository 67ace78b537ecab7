// One tool call: a row with its target, time and outcome, which opens to show its diff or its result.

import { between, drawDiff, parse, tally } from "../diff.js";
import { fill, h } from "../dom.js";
import { count, duration, printed, relative, visible } from "../format.js";
import { highlight } from "../highlight.js";
import { icon } from "../icons.js";

/** @import { CallItem } from "./fold.js" */

const PATH = ["file_path", "path", "filePath"];
const USUAL_TARGETS = ["pattern", "patterns", "query", "url", ...PATH, "directory_path", "name"];
/** @type {[spellings: string[], targets: string[], language?: string][]} */
const TOOLS = [
  [["Execute", "Bash", "shell", "shell_command", "exec_command"], ["command", "cmd"], "sh"],
  [["Edit", "edit_file", "str_replace"], PATH],
  [["Create", "Write", "write_file", "create_file"], PATH],
  [["ApplyPatch", "apply_patch"], []],
  [["Script"], ["code"], "js"],
  [["Task"], ["description", "prompt"]],
  [["Job"], ["id", "action"]],
  [["AskUser", "AskUserQuestion"], ["question"]],
  [["ExitSpecMode", "ExitPlanMode"], ["title"]],
];
const MARKS = /** @type {const} */ ({
  ok: "check",
  failed: "cross",
  denied: "barred",
  interrupted: "stop",
  running: "spinner",
  waiting: "circle",
});
const LIVE_LINES = 6;
const INNER_CALLS = 200;

/** @type {WeakMap<CallItem, boolean>} Whether the user has opened or closed a call, which then stays so. */
const chosen = new WeakMap();

/**
 * @param {CallItem} item
 * @param {string} folder
 * @returns {HTMLElement}
 */
export function drawCall(item, folder) {
  const { name, target, language, input } = describe(item.call, folder);
  const state = item.outcome ?? (item.began ? "running" : "waiting");
  const rows = state === "ok" ? change(item, name, input) : undefined;
  const notes = [
    state === "failed" && (/\[Exit code (\d+)/.exec(item.output)?.[1].replace(/^/, "exit ") ?? state),
    (state === "denied" || state === "interrupted") && state,
    item.inner.length > 0 && count(item.inner.length, "call"),
    item.unconfined && "outside the sandbox",
    item.began && item.ended && duration(item.ended - item.began),
  ];
  const body = () => {
    if (rows) return h("div", "body", drawDiff(rows, target));
    const output = printed(item.output);
    const isLong = target.length > 60 || target.includes("\n");
    const given = language
      ? (isLong || chosen.get(item)) && target
      : chosen.get(item) && JSON.stringify(input, null, 2);
    return h(
      "div",
      "body",
      given && h("pre", "given", highlight(visible(given), language ?? "json")),
      item.inner.length > 0 &&
        h(
          "div",
          "inner",
          item.inner.slice(-INNER_CALLS).map((inner) => drawCall(inner, folder)),
        ),
      output && h("pre", "output", state === "running" ? output.split("\n").slice(-LIVE_LINES).join("\n") : output),
    );
  };
  const hasNews = (state === "running" || name === "AskUser") && item.output !== "";
  const isTelling = Boolean(rows) || state === "failed" || hasNews;
  const open = chosen.get(item) ?? (isTelling && !item.parent);
  const onclick = () => {
    chosen.set(item, !own.open);
    fill(own, summary, !own.open && body());
  };
  const summary = h(
    "summary",
    { onclick },
    h("span", { class: "mark", role: "img", "aria-label": state }, icon(MARKS[state])),
    h("b", {}, name),
    h("code", {}, visible(target.slice(0, 300).replace(/\s+/g, " "))),
    rows && tally(rows),
    h("small", {}, notes.filter(Boolean).join(" · ")),
  );
  const own = h("details", { class: `call ${state}`, open }, summary, open && body());
  return own;
}

/**
 * @param {import("#protocol").Call} call
 * @param {string} folder
 */
function describe(call, folder) {
  /** @type {[string, any]} */
  let [called, input] = [call.name, Object.values(call.input)[0]];
  // What matters to a person is the tool that the dispatcher stands in for.
  if (called === "UseTool" && typeof input?.name === "string") [called, input] = [input.name, input.arguments];
  const known = TOOLS.find(([spellings]) => spellings.some((name) => name.toLowerCase() === called.toLowerCase()));
  const [[name], targets, language] = known ?? [[called], USUAL_TARGETS];
  const target = typeof input === "string" && targets.length ? input : argument(input, targets);
  return { name, target: language ? target : relative(target, folder), language, input: input ?? {} };
}

/**
 * @param {any} input
 * @param {string[]} names
 */
function argument(input, names) {
  const values = [names.map((name) => input?.[name]).find((value) => value != null) ?? ""].flat();
  return values.map((value) => (typeof value === "string" ? value : JSON.stringify(value))).join(" ");
}

/**
 * @param {CallItem} item
 * @param {string} name
 * @param {unknown} input
 */
function change(item, name, input) {
  if (item.change) return parse(item.change);
  if (name === "Create") return between("", argument(input, ["content", "contents", "file_text"]));
  if (name === "Edit")
    return between(argument(input, ["old_str", "old_string"]), argument(input, ["new_str", "new_string"]));
  if (name === "ApplyPatch") return parse(typeof input === "string" ? input : argument(input, ["patch", "input"]));
}
