// Generates the protocol's types from its schema.

import { readFileSync, writeFileSync } from "node:fs";
import { compile } from "json-schema-to-typescript";

const NOTES = ["description", "default"];

// The generator lets the neighbours of a `$ref` or a `oneOf` replace what they add to.
function intersected(value) {
  if (!value?.properties || !(value.$ref || value.oneOf)) return value;
  const { $ref, oneOf, type, properties, required, ...rest } = value;
  return { ...rest, allOf: [$ref ? { $ref } : { oneOf }, { type, properties, required }] };
}

// It names a type anew for each `$ref` that has a description, and takes a bare description for an object.
function bare(value) {
  if (value?.$ref && !value.properties) return { $ref: value.$ref };
  const anything = typeof value?.description === "string" && Object.keys(value).every((it) => NOTES.includes(it));
  return anything ? { ...value, tsType: "unknown" } : value;
}

const text = readFileSync("../../crates/protocol/schema.json", "utf8");
const { $defs } = JSON.parse(text, (_key, value) => intersected(bare(value)));
const anyOf = Object.keys($defs).map((name) => ({ $ref: `#/$defs/${name}` }));
writeFileSync("src/protocol.ts", await compile({ $defs, anyOf }, "Any", { additionalProperties: false }));
