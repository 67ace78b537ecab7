// The parts of the console that need no page.

import assert from "node:assert/strict";
import { test } from "node:test";
import { roundUp } from "../app/charts.js";
import { between, parse } from "../app/diff.js";
import { dollars, printed, visible } from "../app/format.js";

/** @param {import("../app/diff.js").Row[]} rows */
const brief = (rows) => rows.map(({ kind, line, text }) => [kind, line, text].filter(Boolean).join(" "));

test("a diff keeps its line numbers, and lines that look like a header", () => {
  const diff =
    "--- a.sql\r\n+++ a.sql\r\n@@ -4,2 +4,2 @@\r\n x\r\n--- old\r\n+++ new\r\n@@ -9 +9,0 @@\r\n-y\r\n\\ No newline\r\n";
  assert.deepEqual(brief(parse(diff)), [
    "file a.sql",
    "same 4 x",
    "removed 5 -- old",
    "added 5 ++ new",
    "gap",
    "removed 9 y",
  ]);
});

test("a model's patch and a replacement are diffs too", () => {
  const patch = "*** Begin Patch\n*** Update File: a\n@@ fn\n-x\n+y\n*** End Patch";
  assert.deepEqual(brief(parse(patch)), ["file a", "removed x", "added y"]);
  assert.deepEqual(brief(between("a\na", "a\nb\na")), ["same a", "added b", "same a"]);
});

test("output loses its colours, and hidden characters are spelled out", () => {
  assert.equal(printed("\x1b[31mred\x1b[0m\r\n10%\r100%\n"), "red\n100%");
  assert.equal(visible("a\u200b\tb\r"), "a‹U+200B›\tb‹U+000D›");
});

test("a small cost is not rounded to nothing, and a scale holds its largest value", () => {
  assert.deepEqual([0, 0.00042, 1234.5].map(dollars), ["$0.00", "$0.00042", "$1,234.50"]);
  assert.deepEqual([0, 1.2, 26, 8000].map(roundUp), [1, 2, 30, 10_000]);
});
