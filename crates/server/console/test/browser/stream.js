import assert from "node:assert/strict";
import { killDaemon, press, say, scenario, script, see, startDaemon, visit } from "../rig.js";

await scenario(async (link) => {
  const stalled = (/** @type {string} */ start) => ({ text: `**${start}** ${"and so on ".repeat(20)}`, stalls: true });
  script(stalled("First"));
  const page = await visit(link);
  await say(page, "Begin");
  await see(page, "First", ".prose strong");
  const late = await visit(link.replace(/#.*/, new URL(page.url()).hash));
  await see(late, "First", ".prose strong");
  await press(late, "Stop");
  await page.locator(".activity").waitFor({ state: "detached" });

  script(stalled("Second"), { text: "Back at work." });
  await say(page, "Again");
  await see(late, "Second", ".prose strong");
  await page.getByLabel("Prompt").fill("Carry on");
  await killDaemon();
  await see(page, "Reconnecting", "body");
  await press(page, "Send");
  await see(page, "The daemon cannot be reached.");
  await startDaemon();
  await page.locator(".offline").waitFor({ state: "detached" });
  await page.locator(".activity").waitFor({ state: "detached" });
  await press(page, "Send");
  for (const watcher of [page, late]) {
    await see(watcher, "Back at work.");
    assert.deepEqual(await watcher.locator(".prompt").allTextContents(), ["Begin", "Again", "Carry on"]);
  }
});
