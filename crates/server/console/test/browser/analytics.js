import assert from "node:assert/strict";
import { PHONE, drover, look, scenario, script, see, visit, write } from "../rig.js";

const DAY_MS = 86_400_000;
const TOOLS = ["Read", "Execute", "Read", "Edit", "Grep", "Read", "Execute", "Glob"];
const MODELS = ["anthropic/claude-sonnet-5-5", "openai/gpt-6.2-sol", "openai-chat/glm-5.4"];

/**
 * Writes the log of a made-up session, in which each reply cost ten cents.
 * @param {number} daysAgo
 * @param {string} user
 * @param {string} model
 * @param {number} replies
 */
function past(daysAgo, user, model, replies) {
  const id = crypto.randomUUID();
  const steps = Array.from({ length: replies }, (_, step) => {
    const [call, tool] = [`call-${step}`, TOOLS[step % TOOLS.length]];
    const cached = { cache_read_input_tokens: 5000 * (step % 9), cache_creation_input_tokens: 5000 };
    const usage = { input_tokens: 400, output_tokens: 900, ...cached };
    const calls = [{ id: call, name: tool, input: { json: {} } }];
    return [
      {
        type: "replied",
        reply: { model, finish: "complete", calls, usage, cost_usd: 0.1 },
        request: [],
        duration_ms: 1,
      },
      { type: "call_started", id: call, tool },
      { type: "call_ended", id: call, outcome: "ok", text: "" },
    ];
  });
  const start = { type: "started", format: 1, id, cwd: process.cwd(), cache_key: id, user };
  const events = [start, { type: "prompted", text: "Mend the totals" }, ...steps.flat()];
  const at = Date.now() - daysAgo * DAY_MS;
  const lines = events.map((event, seq) => `${JSON.stringify({ seq, at, ...event })}\n`);
  write(`${process.env.HOME}/.drover/sessions/past/${id}/log.jsonl`, lines.join(""));
  return replies;
}

await scenario(async (link) => {
  const address = link.replace(/#.*/, "#/analytics");
  const page = await visit(address);
  await see(page, "No sessions in these 30 days");

  let [ann, bo] = [0, 0];
  for (let day = 1; day <= 27; day++) {
    ann += past(day, "ann", MODELS[day % 2], 4 + ((day * 7) % 13));
    bo += past(day, "<b>bo", MODELS[2], 1 + ((day * 5) % 11));
  }
  const cost = (/** @type {number} */ replies) => `$${(replies / 10).toFixed(2)}`;
  const figure = (/** @type {string} */ name) => `.figure[aria-label="${name}"] b`;
  await page.reload();
  await see(page, cost(ann + bo), figure("Cost"));
  await see(page, "<b>bo", "table");
  const chart = page.locator('.panel[aria-label="Cost"]');
  assert.equal(await chart.locator(".slot").count(), 30);
  await chart.locator(".slot").nth(28).hover();
  assert.match((await chart.locator(".tip").textContent()) ?? "", /gpt-6\.2-sol\$1\.10/);
  await page.setViewportSize({ width: 1280, height: 1640 });
  await look(page, "analytics");

  script({ calls: [["Create", { file_path: "a.rs", content: "" }]] }, { text: "Done." });
  drover("exec", "--auto", "low", "Make a file");
  await page.getByRole("link", { name: "7 days" }).click();
  await see(page, /^1$/, figure("Files changed"));
  await see(page, "Rust", ".ranking");
  assert.equal(await chart.locator(".slot").count(), 7);

  const token = drover("daemon", "token", "create", "--user", "ann", "--role", "member");
  const member = await visit(address.replace(/drv_[\w-]+/, token), PHONE);
  await see(member, cost(ann), figure("Cost"));
  assert.doesNotMatch(await member.locator("main").innerText(), /<b>bo|glm/);
  await look(member, "phone-analytics");
});
