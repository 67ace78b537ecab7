// What the tour leaves out, against a shared daemon. The Rust tests run it, and script its model.

import assert from "node:assert/strict";
import { argv } from "node:process";
import { Client, tool } from "drover-sdk";

const [socket, url, token] = argv.slice(2);
await assert.rejects(Client.dial(url, "wrong"), /401/);
await assert.rejects(Client.connect("absent"), /daemon start/);
const [client, other] = [await Client.connect(socket), await Client.dial(url, token)];
await assert.rejects(client.watch("absent"), { code: 3 });

const object = { type: "object" };
const double = tool("double", "Doubles n.", { ...object, properties: { n: { type: "integer" } } }, async ({ n }) => {
  if (n < 0) throw new Error("too small");
  return { twice: n * 2 };
});
const risky = tool("risky", "Must never run.", object, () => "ran", { risk: "high" });
const onQuestion = () => Promise.reject(new Error("no answer"));
const session = await client.open({ cwd: ".", tools: [double, risky], onQuestion });
assert.equal((await session.run(`Use the tools \\ud83d ${"😀😀".slice(0, 3)}`)).summary.answer, "Used.");
await assert.rejects(session.run("x".repeat(33 << 20)), { code: 4 });
assert.equal((await other.sessions("."))[0].activity, "idle");
const watched = await other.watch(session.id);

let update;
for await (update of session.stream("Wait")) if (update.progress) await session.cancel();
assert.equal(update.entry.cause, "interrupted");
await session.close();
const messages = [];
for await (const message of watched.messages()) {
  messages.push(message);
  if (message.update?.entry?.cause === "interrupted") break;
}
assert.ok(messages[0].opened && messages.length > 1);

await client.close();
await assert.rejects(session.run("More"), { code: 5 });
const resumed = await other.open({ resume: session.id });
assert.deepEqual(await resumed.ask("Count", object), { count: 2 });
await assert.rejects(resumed.ask("Count again", object), /no answer/);
await other.close();
