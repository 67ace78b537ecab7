// Words figures, times and paths for a person.

const COMPACT = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });
const DOLLARS = new Intl.NumberFormat("en", { style: "currency", currency: "USD" });
const DAY = new Intl.DateTimeFormat("en", { month: "short", day: "numeric" });
// eslint-disable-next-line no-control-regex
const ESCAPES = /\x1b\[[0-?]*[ -/]*[@-~]/g;
export const DAY_MS = 86_400_000;

/** @param {number} amount */
export function compact(amount) {
  return Math.abs(amount) < 10_000 ? amount.toLocaleString("en", { maximumFractionDigits: 1 }) : COMPACT.format(amount);
}

/** @param {number} amount */
export function dollars(amount) {
  return amount > 0 && amount < 0.01
    ? `$${Number(amount.toPrecision(2)).toLocaleString("en", { maximumFractionDigits: 6 })}`
    : DOLLARS.format(amount);
}

/** @param {number | null} ratio */
export function percent(ratio) {
  return ratio === null ? "–" : `${Math.round(ratio * 100)}%`;
}

/**
 * @param {number} amount
 * @param {string} noun
 */
export function count(amount, noun) {
  return `${compact(amount)} ${noun}${amount === 1 ? "" : "s"}`;
}

/** @param {number} ms */
export function duration(ms) {
  if (ms < 1000) return `${Math.max(0, ms)} ms`;
  if (ms < 60_000) return `${(ms / 1000).toFixed(1)} s`;
  return `${Math.floor(ms / 60_000)} min ${Math.floor(ms / 1000) % 60} s`;
}

/** @param {number} at Milliseconds since the Unix epoch. */
export function ago(at) {
  const minutes = Math.floor((Date.now() - at) / 60_000);
  if (minutes < 1) return "now";
  if (minutes < 60) return `${minutes} min`;
  return minutes < 24 * 60 ? `${Math.floor(minutes / 60)} h` : DAY.format(at);
}

/** @param {string} date As `YYYY-MM-DD`. */
export function day(date) {
  return DAY.format(new Date(`${date}T12:00`));
}

/** @param {string} path */
export function lastPart(path) {
  return path.split("/").findLast(Boolean) ?? path;
}

/**
 * @param {import("#protocol").AnyPath} path
 * @param {string} folder
 */
export function relative(path, folder) {
  const text = typeof path === "string" ? path : new TextDecoder().decode(Uint8Array.from(path));
  return folder && text.startsWith(`${folder}/`) ? text.slice(folder.length + 1) : text;
}

/**
 * Spells out the characters that could hide or reorder part of what the user is asked to approve.
 * @param {string} text
 */
export function visible(text) {
  const spell = (/** @type {string} */ hidden) =>
    `‹U+${hidden.codePointAt(0)?.toString(16).toUpperCase().padStart(4, "0")}›`;
  return text.replace(/(?![\n\t])[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu, spell);
}

/**
 * What a terminal would be left showing: no colours, and only the last state of a progress bar.
 * @param {string} output
 */
export function printed(output) {
  const lines = output.replace(ESCAPES, "").trimEnd().split("\n");
  return lines.map((line) => line.trimEnd().split("\r").at(-1)).join("\n");
}

/** @param {unknown} error */
export function reason(error) {
  const text = error instanceof Error ? error.message : String(error);
  return text.charAt(0).toUpperCase() + text.slice(1);
}
