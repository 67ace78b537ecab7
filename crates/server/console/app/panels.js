// The tiles of a page of figures. They go in an element with the class `board`.

import { h } from "./dom.js";

/**
 * @param {string} label
 * @param {string} value
 * @param {string} note
 */
export function figure(label, value, note) {
  return h(
    "div",
    { class: "figure", role: "group", "aria-label": label },
    h("span", {}, label),
    h("b", {}, value),
    h("small", {}, note),
  );
}

/**
 * @param {string} title
 * @param {HTMLElement} content
 */
export function panel(title, content) {
  return h("section", { class: "panel", "aria-label": title }, h("h2", {}, title), content);
}

/**
 * @template Row
 * @param {string} title
 * @param {Row[]} rows
 * @param {[heading: string, cell: (row: Row) => string][]} columns
 */
export function table(title, rows, columns) {
  const head = h(
    "tr",
    {},
    columns.map(([heading]) => h("th", {}, heading)),
  );
  const body = rows.map((row) =>
    h(
      "tr",
      {},
      columns.map(([, cell]) => h("td", {}, cell(row))),
    ),
  );
  return panel(title, h("div", "wide", h("table", {}, h("thead", {}, head), h("tbody", {}, body))));
}
