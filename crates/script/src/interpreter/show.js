// Writes any value on one line: as compact JSON where it has that form, and legibly where it does not.
(value) => {
  if (value instanceof Promise) return "[Promise: did you forget await?]";
  if (typeof value !== "object" || value === null || value instanceof Error || value instanceof RegExp) {
    return typeof value === "function" ? `[Function ${value.name}]` : String(value);
  }
  // The objects above the one being written, each beside what was written in its place.
  const path = [];
  return JSON.stringify(value, function (_, item) {
    if (typeof item === "bigint") return Number.isSafeInteger(Number(item)) ? Number(item) : String(item);
    if (typeof item === "number" && !Number.isFinite(item)) return String(item);
    if (typeof item === "function") return `[Function ${item.name}]`;
    if (typeof item !== "object" || item === null) return item;
    if (item instanceof Promise) return "[Promise: did you forget await?]";
    if (item instanceof Error || item instanceof RegExp) return String(item);
    while (path.length && path.at(-1).written !== this) path.pop();
    if (path.some((above) => above.item === item)) return "[Circular]";
    let written = item;
    if (item instanceof Map) {
      written = [...item.keys()].every((key) => typeof key === "string") ? Object.fromEntries(item) : [...item];
    } else if (item instanceof Set || ArrayBuffer.isView(item)) {
      written = Array.from(item);
    }
    path.push({ item, written });
    return written;
  }) ?? "undefined";
};
