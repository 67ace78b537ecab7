// The icons, each a stroke on a grid of 20 by 20.

import { svg } from "./dom.js";

const PATHS = {
  plus: "M10 4v12M4 10h12",
  chart: "M4 16v-5M10 16V4M16 16V8",
  flag: "M5 17V3.5h10l-2.5 3.5 2.5 3.5H5",
  book: "M10 5.5v11M10 5.5C8 4 5.5 4 3 4v11c2.5 0 5 0 7 1.5 2-1.5 4.5-1.5 7-1.5V4c-2.5 0-5 0-7 1.5",
  menu: "M3 6h14M3 10h14M3 14h9",
  send: "M10 16V4M5 9l5-5 5 5",
  stop: "M6 6h8v8H6z",
  check: "M4.5 10.5l3.5 3.5 7.5-8",
  cross: "M5.5 5.5l9 9M14.5 5.5l-9 9",
  barred: "M10 3.5a6.5 6.5 0 1 0 0 13 6.5 6.5 0 0 0 0-13M5.5 14.5l9-9",
  circle: "M10 4a6 6 0 1 0 0 12 6 6 0 0 0 0-12",
  spinner: "M10 4a6 6 0 1 1-6 6",
  chevron: "M8 5l5 5-5 5",
  copy: "M7.5 7.5h9v9h-9zM12.5 4.5v-1h-9v9h1",
  share: "M10 12V3M6.5 6.5L10 3l3.5 3.5M4 11v5.5h12V11",
  diff: "M10 3.5v7M6.5 7h7M6.5 15.5h7",
  folder: "M3 5h5l1.5 2H17v8.5H3z",
  picture: "M3.5 4.5h13v11h-13zM3.5 13l4-4 6.5 6.5M13 8h.01",
  pencil: "M4 16l.8-3.5L13.5 3.8l2.7 2.7-8.7 8.7z",
  theme: "M10 3.5a6.5 6.5 0 1 0 0 13 6.5 6.5 0 0 0 0-13v13M10 7.5l4.5-2M10 11.5l6.3-2.8M10 15l6-2.7",
  leave: "M8 4H4v12h4M8.5 10H17M13.5 6.5L17 10l-3.5 3.5",
};

/** @typedef {keyof typeof PATHS} Icon */

/** @param {Icon} name */
export function icon(name) {
  return svg(
    "svg",
    { class: `icon icon-${name}`, viewBox: "0 0 20 20", "aria-hidden": "true" },
    svg("path", { d: PATHS[name] }),
  );
}
