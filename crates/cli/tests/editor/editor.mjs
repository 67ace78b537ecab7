// An editor made of the official ACP SDK. It also checks every message from drover against the official schema.
// Usage: node editor.mjs DROVER MODEL

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import process from "node:process";
import { Readable, Writable } from "node:stream";
import { TransformStream } from "node:stream/web";
import { URL } from "node:url";

import { client, methods, ndJsonStream } from "@agentclientprotocol/sdk";
import Ajv from "ajv/dist/2020.js";

const schema = JSON.parse(readFileSync(new URL("node_modules/@agentclientprotocol/sdk/schema/v1/schema.json", import.meta.url)));
const ajv = new Ajv({ strict: false, validateFormats: false }).addSchema(schema, "acp");
const [drover, model] = process.argv.slice(2);
const agent = spawn(drover, ["acp", "--model", model, "--auto", "off"], { stdio: ["pipe", "pipe", "inherit"] });
const wire = ndJsonStream(Writable.toWeb(agent.stdin), Readable.toWeb(agent.stdout));

const faults = [];
function check(method, isResponse, value) {
  const named = ([name, type]) => type["x-method"] === method && name.endsWith("Response") === isResponse;
  const [name] = Object.entries(schema.$defs).find(named);
  if (!ajv.validate(`acp#/$defs/${name}`, value)) faults.push(`${name}: ${JSON.stringify(value)}`);
}
const checked = new TransformStream({
  transform(message, rest) {
    if (message.method) check(message.method, false, message.params);
    rest.enqueue(message);
  },
});

const kinds = new Set();
let buffer = "saved\ntyped\n";
await client({ name: "editor" })
  .onNotification(methods.client.session.update, ({ params }) => void kinds.add(params.update.sessionUpdate))
  .onRequest(methods.client.session.requestPermission, ({ params }) => ({
    outcome: { outcome: "selected", optionId: params.options[0].optionId },
  }))
  .onRequest(methods.client.fs.readTextFile, () => ({ content: buffer }))
  .onRequest(methods.client.fs.writeTextFile, ({ params }) => {
    writeFileSync(params.path, (buffer = params.content));
    return {};
  })
  .onRequest(methods.client.elicitation.create, () => ({ action: "accept", content: { answer: "Ann" } }))
  .connectWith({ writable: wire.writable, readable: wire.readable.pipeThrough(checked) }, async (context) => {
    const call = async (method, params) => {
      const result = await context.request(method, params);
      check(method, true, result);
      return result;
    };
    const { session } = methods.agent;
    const clientCapabilities = { fs: { readTextFile: true, writeTextFile: true }, elicitation: { form: {} } };
    await call(methods.agent.initialize, { protocolVersion: 1, clientCapabilities });
    const place = { cwd: process.cwd(), mcpServers: [] };
    const { sessionId } = await call(session.new, place);
    const prompt = { sessionId, prompt: [{ type: "text", text: "Mend it" }] };
    assert.equal((await call(session.prompt, prompt)).stopReason, "end_turn");
    await call(session.setMode, { sessionId, modeId: "low" });
    await call(session.setConfigOption, { sessionId, configId: "mode", value: "spec" });
    const turn = call(session.prompt, prompt);
    await context.notify(session.cancel, { sessionId });
    assert.equal((await turn).stopReason, "cancelled");
    await call(session.close, { sessionId });
    assert.equal((await call(session.list, {})).sessions[0].sessionId, sessionId);
    await call(session.load, { sessionId, ...place });
    await call(session.resume, { sessionId, ...place });
  });
agent.stdin.end();

assert.deepEqual(faults, []);
assert.deepEqual([...kinds].sort(), [
  "agent_message_chunk",
  "agent_thought_chunk",
  "available_commands_update",
  "config_option_update",
  "current_mode_update",
  "plan",
  "tool_call",
  "tool_call_update",
  "usage_update",
  "user_message_chunk",
]);
