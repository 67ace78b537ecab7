// Draws a flowchart or a sequence diagram, which the daemon has parsed from Mermaid.

import { h, svg } from "./dom.js";

/**
 * @typedef {{ ends: [number, number] | null, label: string, arrow: string }} Edge
 * @typedef {{ source: string, layout: "sequence" | "down" | "across", nodes: [id: string, label: string][],
 *   edges: Edge[] }} Diagram
 * @typedef {{ x: number, y: number }} Point
 */

/** The labels are in a monospaced font, so their width is known before they are drawn. */
const LETTER = 7.3;
const HEIGHT = 34;
const GAP = 28;

const span = (/** @type {string} */ label) => label.length * LETTER + 24;

/** @param {Diagram} diagram */
export function draw(diagram) {
  const { width, height, parts } = diagram.layout === "sequence" ? sequence(diagram) : flowchart(diagram);
  const viewBox = `${-GAP} ${-GAP} ${width + 2 * GAP} ${height + 2 * GAP}`;
  const picture = svg("svg", { viewBox, width: width + 2 * GAP, role: "img", "aria-label": "Diagram" }, parts.flat());
  return h("figure", "diagram", picture, h("details", {}, h("summary", {}, "Source"), h("pre", {}, diagram.source)));
}

/**
 * Each node's row: one past the furthest that leads to it. An edge that closes a cycle does not count.
 * @param {Diagram} diagram
 */
export function ranks({ nodes, edges }) {
  const next = (/** @type {number} */ from) => edges.flatMap(({ ends }) => (ends?.[0] === from ? ends[1] : []));
  /** @type {number[]} */
  const order = [];
  const seen = new Set();
  const visit = (/** @type {number} */ node) => {
    if (seen.has(node)) return;
    seen.add(node);
    next(node).forEach(visit);
    order.unshift(node);
  };
  nodes.forEach((_, node) => visit(node));
  const rank = nodes.map(() => 0);
  for (const [at, from] of order.entries()) {
    for (const to of next(from)) if (order.indexOf(to) > at) rank[to] = Math.max(rank[to], rank[from] + 1);
  }
  return rank;
}

/** @param {Diagram} diagram */
function flowchart(diagram) {
  const { nodes, edges } = diagram;
  const [rank, isDown] = [ranks(diagram), diagram.layout === "down"];
  const wide = Math.max(...nodes.map(([, label]) => span(label)));
  const said = Math.max(0, ...edges.map(({ label }) => span(label)));
  const [along, across] = isDown ? [HEIGHT + 2 * GAP, Math.max(wide, said) + GAP] : [wide + said + GAP, HEIGHT + GAP];
  const rowOf = (/** @type {number} */ node) => [...rank.keys()].filter((other) => rank[other] === rank[node]);
  const most = Math.max(...rank.map((_, node) => rowOf(node).length));
  const turn = (/** @type {number} */ main, /** @type {number} */ side) =>
    isDown ? { x: side, y: main } : { x: main, y: side };
  const depth = (/** @type {number} */ node) => (isDown ? HEIGHT : span(nodes[node][1])) / 2;
  const start = isDown ? HEIGHT / 2 : wide / 2;
  const main = (/** @type {number} */ node) => start + rank[node] * along;
  const side = (/** @type {number} */ node) =>
    (rowOf(node).indexOf(node) + (most - rowOf(node).length + 1) / 2) * across;
  // An edge that passes a row, or goes back, takes a lane of its own beside the nodes.
  let lane = most * across;
  const lines = edges.map((edge) => {
    const [from, to] = edge.ends ?? [0, 0];
    const [out, into] = [main(from) + depth(from), main(to) - depth(to)];
    if (rank[to] === rank[from] + 1) return arrow([turn(out, side(from)), turn(into, side(to))], edge);
    const room = isDown ? span(edge.label) / 2 : GAP / 2;
    const own = (lane += 2 * room) - room;
    const [leave, enter] = [out + GAP / 2, into - GAP / 2];
    const way = [turn(leave, side(from)), turn(leave, own), turn(enter, own), turn(enter, side(to))];
    return arrow([turn(out, side(from)), ...way, turn(into, side(to))], edge);
  });
  const { x: width, y: height } = turn(2 * start + Math.max(...rank) * along, lane);
  return { width, height, parts: [...lines, ...nodes.map(([, label], at) => box(turn(main(at), side(at)), label))] };
}

/** @param {Diagram} diagram */
function sequence({ nodes, edges }) {
  const needs = edges.map(({ ends, label }) => span(label) / (ends ? Math.abs(ends[0] - ends[1]) || 1 : nodes.length));
  const column = Math.max(...nodes.map(([, label]) => span(label) + GAP), ...needs);
  const [width, height] = [column * nodes.length, HEIGHT * (edges.length + 1.5)];
  const x = (/** @type {number} */ node) => column * (node + 0.5);
  const lives = nodes.map(([, label], at) => [
    svg("path", { class: "life", d: `M${x(at)} ${HEIGHT}V${height}` }),
    ...box({ x: x(at), y: HEIGHT / 2 }, label),
  ]);
  const steps = edges.map((edge, at) => {
    const y = HEIGHT * (at + 2);
    if (!edge.ends) return [words({ x: width / 2, y: y - 6 }, edge.label, "aside")];
    const [from, to] = edge.ends.map((node) => ({ x: x(node), y }));
    const loop = [from, { x: from.x + GAP, y }, { x: from.x + GAP, y: y + 10 }, { x: from.x, y: y + 10 }];
    const line = arrow(from.x === to.x ? loop : [from, to], { ...edge, label: "" }, edge.arrow.startsWith("--"));
    return [...line, words({ x: (from.x + to.x) / 2, y: y - 13 }, edge.label, "said")];
  });
  return { width, height, parts: [...lives, ...steps] };
}

/**
 * @param {Point[]} points
 * @param {Edge} edge
 */
function arrow(points, { label, arrow }, isDotted = arrow.includes(".")) {
  const head = (/** @type {Point} */ from, /** @type {Point} */ to) => {
    const angle = (Math.atan2(to.y - from.y, to.x - from.x) * 180) / Math.PI;
    return svg("path", { class: "head", d: "M0 0l-8 -4v8z", transform: `translate(${to.x} ${to.y}) rotate(${angle})` });
  };
  const [last, half] = [points.length - 1, points.length / 2];
  const middle = { x: (points[half - 1].x + points[half].x) / 2, y: (points[half - 1].y + points[half].y) / 2 };
  return [
    svg("polyline", { class: isDotted ? "dotted" : "", points: points.map(({ x, y }) => `${x},${y}`).join(" ") }),
    !arrow.endsWith("-") && head(points[last - 1], points[last]),
    arrow.startsWith("<") && head(points[1], points[0]),
    words(middle, label, "said"),
  ];
}

/**
 * @param {Point} centre
 * @param {string} label
 */
function box(centre, label) {
  const [width, height] = [span(label), HEIGHT];
  return [
    svg("rect", { x: centre.x - width / 2, y: centre.y - height / 2, width, height, rx: 7 }),
    words(centre, label),
  ];
}

/**
 * @param {Point} centre
 * @param {string} text
 */
function words({ x, y }, text, kind = "") {
  return svg("text", { x, y, class: kind }, text);
}
