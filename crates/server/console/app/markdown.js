// Draws Markdown from the tree that the daemon parses it into. Markup stays text, and no picture is ever fetched.

import { fill, h, refresh } from "./dom.js";
import { highlight } from "./highlight.js";
import { copier } from "./widgets.js";

/**
 * @import { Connection } from "./connection.js"
 * @typedef {[kind: string, detail: string, children: Tree[]]} Branch
 * @typedef {string | Branch} Tree
 * @typedef {(branch: Branch, inner: () => (Node | string)[]) => Node | undefined} Special Draws some in its own way.
 */

/** The characters in one request. Longer text is shown as it is. */
const LONGEST = 300_000;
/** Between requests, which keeps a streaming reply well within the daemon's rate. */
const PAUSE_MS = { usual: 80, failed: 2000 };
const HEADINGS = /** @type {const} */ (["h2", "h3", "h4"]);
const PLAIN = /** @type {const} */ (["p", "blockquote", "ul", "li", "em", "strong", "del", "br", "hr"]);

/** @type {Map<HTMLElement, string>} What each element is to show next. */
const due = new Map();
let wake = () => {};

/**
 * @param {string} text
 * @param {HTMLElement} [into] An earlier result. The blocks that have not changed are kept.
 * @returns {HTMLElement} It is filled a moment later.
 */
export function markdown(text, into = h("div", "prose")) {
  if (text.length > LONGEST) {
    due.delete(into);
    return verbatim(text, into);
  }
  due.set(into, text);
  wake();
  return into;
}

/**
 * Fills the elements that `markdown` has given out, for as long as the page lives.
 * @param {Connection} daemon
 */
export async function parseWith(daemon) {
  for (;;) {
    if (!due.size) await new Promise((resolve) => (wake = () => resolve(null)));
    // The end of a transcript is what is on show.
    let room = LONGEST;
    const batch = [...due].reverse().filter(([, text]) => (room -= text.length) >= 0);
    /** @type {Tree[][] | undefined} */
    const trees = await daemon
      .request(
        "console/markdown",
        batch.map(([, text]) => text),
      )
      .catch(() => undefined);
    batch.forEach(([into, text], at) => {
      if (!due.has(into)) return;
      if (!trees) return void verbatim(text, into);
      refresh(
        into,
        trees[at].map((tree) => draw(tree)),
      );
      if (due.get(into) === text) due.delete(into);
    });
    await new Promise((resolve) => setTimeout(resolve, trees ? PAUSE_MS.usual : PAUSE_MS.failed));
  }
}

/**
 * @param {string} text
 * @param {HTMLElement} into
 */
function verbatim(text, into) {
  return fill(into, h("p", "verbatim", text));
}

/**
 * @param {Tree} tree
 * @param {Special} [special]
 * @returns {Node | string}
 */
export function draw(tree, special) {
  if (typeof tree === "string") return tree;
  const [kind, detail, children] = tree;
  const inner = () => children.map((child) => draw(child, special));
  const own = special?.(tree, inner);
  if (own) return own;
  switch (kind) {
    case "heading":
      return h(HEADINGS[Number(detail) - 1] ?? "h5", {}, inner());
    case "pre": {
      const text = children.join("").replace(/\n$/, "");
      return h("div", "code", h("pre", {}, h("code", {}, highlight(text, detail.split(/\W/)[0]))), copier(text));
    }
    case "code":
      return h("code", {}, detail);
    case "ol":
      return h("ol", { start: detail }, inner());
    case "task":
      return h("input", { type: "checkbox", disabled: true, checked: detail === "done" });
    case "table":
      return table(detail.split(" "), children, special);
    case "link":
      return link(detail, children.length ? inner() : detail);
    case "verbatim":
      return h("p", "verbatim", children.join("").trimEnd());
    default:
      return h(PLAIN.find((tag) => tag === kind) ?? "span", {}, inner());
  }
}

/**
 * @param {string[]} sides How each column is aligned.
 * @param {Tree[]} rows The first is the head.
 * @param {Special} [special]
 */
function table(sides, rows, special) {
  const parts = (/** @type {Tree} */ tree) => (typeof tree === "string" ? [] : tree[2]);
  const [head, ...body] = rows.map((row, line) =>
    h(
      "tr",
      {},
      parts(row).map((cell, at) =>
        h(
          line ? "td" : "th",
          `to-${sides[at]}`,
          parts(cell).map((part) => draw(part, special)),
        ),
      ),
    ),
  );
  return h("div", "wide", h("table", {}, h("thead", {}, head), h("tbody", {}, body)));
}

/**
 * Only web and mail addresses are links. One into the console is not, since an address can sign the browser in.
 * @param {string} href
 * @param {import("./dom.js").Child} label
 */
function link(href, label) {
  const url = URL.canParse(href) ? new URL(href) : undefined;
  if (!url || !["http:", "https:", "mailto:"].includes(url.protocol) || url.origin === location.origin) {
    return h("span", { title: href }, label);
  }
  return h("a", { href: url.href, title: url.href, target: "_blank", rel: "noopener noreferrer" }, label);
}
