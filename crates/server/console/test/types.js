// Writes protocol.d.ts from the protocol's schema, so that tsc holds the console to the protocol.

import { readFileSync, writeFileSync } from "node:fs";
import { compile } from "json-schema-to-typescript";

/**
 * The generator drops whatever stands beside a reference, such as a variant's tag.
 * @param {string} _key
 * @param {any} node
 */
function unfold(_key, node) {
  if (!node?.$ref) return node;
  const { $ref, ...own } = node;
  return own.properties ? { allOf: [{ $ref }, own] } : { $ref };
}

const schema = JSON.parse(readFileSync("../../protocol/schema.json", "utf8"), unfold);
const options = { unreachableDefinitions: true, additionalProperties: false };
writeFileSync("protocol.d.ts", await compile({ ...schema, title: "Root" }, "Root", options));
