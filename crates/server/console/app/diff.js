// Reads and draws diffs: unified ones, the patches that models write, and a change from one text to another.

import { fill, h } from "./dom.js";
import { count, visible } from "./format.js";
import { highlight } from "./highlight.js";
import { button } from "./widgets.js";

/** @typedef {{ kind: "same" | "added" | "removed" | "gap" | "file", text: string, line?: number }} Row */

const ROWS_AT_FIRST = 200;
/** @type {Record<string, Row["kind"]>} */
const KINDS = { "+": "added", "-": "removed", " ": "same", "": "same" };

/**
 * @param {string} diff
 * @returns {Row[]}
 */
export function parse(diff) {
  const lines = linesOf(diff);
  /** @type {Row[]} */
  const rows = [];
  // Within the lines that a hunk has promised, `--- a` is a removed `-- a`.
  let [before, after, promised] = [0, 0, 0];
  for (let at = 0; at < lines.length; at++) {
    const [text, next = ""] = [lines[at], lines[at + 1]];
    const kind = KINDS[text.charAt(0)];
    const patched = /^\*\*\* (?:(?:Add|Update|Delete) File|Move to): (.*)/.exec(text);
    if (patched) {
      rows.push({ kind: "file", text: patched[1] });
    } else if (promised <= 0 && text.startsWith("--- ") && next.startsWith("+++ ")) {
      rows.push({ kind: "file", text: (next === "+++ /dev/null" ? text : next).slice(4) });
      at++;
    } else if (text.startsWith("@@")) {
      const [, from = 0, removed = 1, to = 0, added = 1] = /^@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))?/.exec(text) ?? [];
      [before, after, promised] = [Number(from), Number(to), Number(removed) + Number(added)];
      if (rows.length && rows.at(-1)?.kind !== "file") rows.push({ kind: "gap", text: "" });
    } else if (kind) {
      rows.push({ kind, text: text.slice(1), line: (kind === "removed" ? before : after) || undefined });
      if (before && kind !== "added") before++;
      if (after && kind !== "removed") after++;
      promised -= kind === "same" ? 2 : 1;
    } else if (!/^(\\|\*\*\* |diff |index )/.test(text)) {
      rows.push({ kind: "gap", text });
    }
  }
  return rows;
}

/**
 * @param {string} before
 * @param {string} after
 * @returns {Row[]}
 */
export function between(before, after) {
  const [old, fresh] = [linesOf(before), linesOf(after)];
  const [head, tail] = shared(old, fresh);
  const rows = (/** @type {Row["kind"]} */ kind, /** @type {string[]} */ lines) =>
    lines.map((text) => ({ kind, text }));
  return [
    ...rows("same", old.slice(0, head)),
    ...rows("removed", old.slice(head, old.length - tail)),
    ...rows("added", fresh.slice(head, fresh.length - tail)),
    ...rows("same", old.slice(old.length - tail)),
  ];
}

/** @param {Row[]} rows */
export function tally(rows) {
  const [added, removed] = ["added", "removed"].map((kind) => rows.filter((row) => row.kind === kind).length);
  return h("span", "tally", added > 0 && h("ins", {}, `+${added}`), removed > 0 && h("del", {}, `−${removed}`));
}

/**
 * @param {Row[]} rows
 * @param {string} path The file that they are known to be about, if there is one. It gets no heading.
 */
export function drawDiff(rows, path) {
  const own = h("div", "diff");
  /** @type {(most: number) => HTMLElement} */
  const draw = (most) => {
    let file = path;
    const drawn = rows.slice(0, most).map(({ kind, text, line }, at) => {
      if (kind === "file") file = text;
      if (kind === "file" || kind === "gap")
        return !(at === 0 && text === path) && h("div", kind, visible(text) || "⋯");
      const code = changedWords(rows, at) ?? highlight(visible(text), file.split(".").at(-1) ?? "");
      return h("div", { class: `row ${kind}`, "data-line": line }, h("code", {}, code));
    });
    const left = rows.length - most;
    return fill(own, drawn, left > 0 && button(`Show ${count(left, "more line")}`, () => draw(Infinity), "quiet"));
  };
  return draw(ROWS_AT_FIRST);
}

/**
 * Marks what differs, where one line takes the place of one like it.
 * @param {Row[]} rows
 * @param {number} at
 */
function changedWords(rows, at) {
  const first = rows[at].kind === "added" ? at - 1 : at;
  const [prior, old, fresh, next] = [-1, 0, 1, 2].map((offset) => rows[first + offset]?.kind);
  if (old !== "removed" || fresh !== "added" || prior === old || next === fresh) return;
  const [own, other] = [at, at === first ? at + 1 : first].map(
    (row) => visible(rows[row].text).match(/\w+|\s+|./gu) ?? [],
  );
  const [head, tail] = shared(own, other);
  if (head + tail < 2) return;
  const part = (/** @type {number} */ from, /** @type {number} */ to) => own.slice(from, to).join("");
  return [part(0, head), h("mark", {}, part(head, own.length - tail)), part(own.length - tail, own.length)];
}

/**
 * How many items two lists share at their start, and then at their end.
 * @param {string[]} one
 * @param {string[]} other
 */
function shared(one, other) {
  const most = Math.min(one.length, other.length);
  let [head, tail] = [0, 0];
  while (head < most && one[head] === other[head]) head++;
  while (head + tail < most && one.at(-1 - tail) === other.at(-1 - tail)) tail++;
  return [head, tail];
}

/** @param {string} text */
function linesOf(text) {
  return text ? text.replace(/\r?\n$/, "").split(/\r?\n/) : [];
}
