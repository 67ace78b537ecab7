// Charts made of plain elements, so that they fit any width and follow the theme.

import { fill, h, styled, svg } from "./dom.js";

/**
 * @typedef {{ name: string, values: (number | null)[] }} Series
 * @typedef {(amount: number) => string} Format
 */

const TICKS = 4;
const DATES = 5;

/** @param {number} at */
const colour = (at) => ({ colour: `var(--series-${at + 1})` });

/**
 * A stack of bars for each label, or a line through them. Pointing at one, or the arrow keys, gives its figures.
 * @param {object} chart
 * @param {string} chart.title
 * @param {string[]} chart.labels
 * @param {Series[]} chart.series At most six.
 * @param {Format} chart.format
 * @param {boolean} [chart.isRatio] One series from 0 to 1, drawn as a line.
 * @param {number} [chart.leastStep] 1, for what is counted.
 */
export function timeline({ title, labels, series, format, isRatio = false, leastStep = 0 }) {
  const totals = labels.map((_, at) => series.reduce((sum, { values }) => sum + (values[at] ?? 0), 0));
  const step = isRatio ? 1 / TICKS : Math.max(leastStep, roundUp(Math.max(...totals) / TICKS));
  const share = (/** @type {number} */ amount) => `${(100 * amount) / (step * TICKS)}%`;
  const tip = h("div", { class: "tip", role: "status" });
  let pointed = labels.length;

  /** @param {number} at */
  function point(at) {
    slots[pointed]?.classList.remove("pointed");
    slots[(pointed = at)]?.classList.add("pointed");
    if (!slots[at]) return void fill(tip);
    const line = (/** @type {Series} */ { name, values }, /** @type {number} */ index) =>
      h(
        "p",
        {},
        styled(h("i"), colour(index)),
        h("span", {}, name),
        h("b", {}, values[at] === null ? "–" : format(values[at])),
      );
    const isLeft = at >= labels.length / 2;
    tip.classList.toggle("left", isLeft);
    styled(tip, { past: `${(100 * (isLeft ? labels.length - at : at + 1)) / labels.length}%` });
    fill(tip, h("b", {}, labels[at]), series.map(line));
  }

  const slots = labels.map((_, at) => {
    const marks = series.map(({ values }, index) => {
      const value = values[at];
      return (
        (isRatio ? value !== null : Boolean(value)) && styled(h("i"), { size: share(value ?? 0), ...colour(index) })
      );
    });
    return h("div", { class: "slot", onpointerenter: () => point(at) }, marks);
  });
  /** @param {KeyboardEvent} event */
  const onkeydown = ({ key }) => {
    const move = { ArrowLeft: -1, ArrowRight: 1 }[key];
    if (move) point(Math.min(labels.length - 1, Math.max(0, pointed + move)));
  };
  const onblur = () => point(labels.length);
  const onpointerleave = (/** @type {PointerEvent} */ { pointerType }) => pointerType === "mouse" && onblur();
  const plot = {
    class: `plot ${isRatio ? "line" : "bars"}`,
    tabindex: 0,
    role: "group",
    "aria-label": title,
    onkeydown,
    onblur,
    onpointerleave,
  };
  const every = Math.ceil(labels.length / DATES);
  return h(
    "div",
    "chart",
    h(
      "div",
      "scale",
      Array.from({ length: TICKS + 1 }, (_, tick) => h("span", {}, format(step * (TICKS - tick)))),
    ),
    h("div", plot, isRatio && curve(series[0].values), slots, tip),
    h(
      "div",
      "dates",
      labels.map((label, at) => h("span", {}, at % every === Math.floor(every / 2) && h("span", {}, label))),
    ),
    series.length > 1 &&
      h(
        "div",
        "legend",
        series.map(({ name }, at) => h("span", {}, styled(h("i"), colour(at)), name)),
      ),
  );
}

/**
 * A bar for each name, longest first.
 * @param {{ name: string, value: number, note?: string }[]} rows
 * @param {Format} format
 */
export function ranking(rows, format) {
  const most = Math.max(...rows.map(({ value }) => value));
  const row = (/** @type {(typeof rows)[0]} */ { name, value, note }) =>
    styled(h("li", {}, h("span", { title: name }, name), h("small", {}, note), h("b", {}, format(value))), {
      size: `${most > 0 ? (100 * value) / most : 0}%`,
    });
  return h("ol", "ranking", rows.toSorted((one, other) => other.value - one.value).map(row));
}

/** @param {(number | null)[]} values */
function curve(values) {
  const points = values.flatMap((value, at) => (value === null ? [] : `${at + 0.5},${1 - value}`));
  return svg(
    "svg",
    { viewBox: `0 0 ${values.length} 1`, preserveAspectRatio: "none" },
    svg("polyline", { points: points.join(" ") }),
  );
}

/**
 * The least round number that is no smaller.
 * @param {number} amount
 */
export function roundUp(amount) {
  if (!(amount > 0)) return 1;
  const power = 10 ** Math.floor(Math.log10(amount));
  const factors = power === 1 ? [1, 2, 3, 5] : [1, 1.5, 2, 2.5, 3, 4, 5, 7.5];
  return power * (factors.find((factor) => power * factor >= amount) ?? 10);
}
