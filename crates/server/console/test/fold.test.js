// What a session's updates add up to.

import assert from "node:assert/strict";
import { test } from "node:test";
import { Conversation } from "../app/session/fold.js";

const usage = { input_tokens: 1, output_tokens: 2, cache_read_input_tokens: 4, cache_creation_input_tokens: 8 };
const replied = (/** @type {object} */ reply) => ({ type: "replied", reply: { usage, cost_usd: 0.5, ...reply } });
const delta = (/** @type {string} */ delta) => ({ progress: { type: "text", delta } });

/** @param {any[]} steps Events, which are numbered unless they have a `seq`, and progress. */
function fold(...steps) {
  const conversation = new Conversation();
  steps.forEach((step, seq) => conversation.apply(step.progress ? step : { entry: { seq, at: seq, ...step } }));
  return conversation;
}

/** @param {Conversation} conversation */
const texts = ({ items }) => items.map((item) => (item.kind === "call" ? item.call.id : item.text));

test("a reply takes the place of its deltas, and a retry starts them again", () => {
  const retrying = { progress: { type: "retrying", attempt: 1, reason: "overloaded" } };
  assert.deepEqual(texts(fold(delta("lo"), retrying, delta("wh"), delta("o"))), ["who"]);
  assert.deepEqual(texts(fold(delta("wh"), replied({ reasoning: "hm", text: "whole" }))), ["hm", "whole"]);
});

test("an entry that comes twice counts once", () => {
  const entry = { ...replied({ text: "once" }), seq: 7 };
  const conversation = fold(entry, entry);
  assert.deepEqual([texts(conversation), conversation.tokens, conversation.cost], [["once"], 15, 0.5]);
});

test("a prompt that steers stands where the model got it", () => {
  const steps = [{ type: "prompted", text: "go" }, { type: "prompted", text: "left" }, replied({ text: "going" })];
  assert.deepEqual(texts(fold(...steps)), ["go", "going"]);
  assert.deepEqual(texts(fold(...steps, { type: "delivered" })), ["go", "going", "left"]);
});

test("a script's calls go under it", () => {
  const called = { type: "called", parent: "script", call: { id: "read" } };
  const ended = { type: "call_ended", id: "read", outcome: "denied", text: "" };
  const [script, ...others] = fold(replied({ calls: [{ id: "script" }] }), called, ended).items;
  assert.deepEqual([script.kind === "call" && script.inner[0].outcome, others], ["denied", []]);
});
