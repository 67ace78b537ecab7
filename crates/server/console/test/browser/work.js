import assert from "node:assert/strict";
import { look, press, say, scenario, script, see, visit, write } from "../rig.js";

await scenario(async (link) => {
  write("notes.txt", "Ports: 8080\n");
  const code = 'const { content } = await tools.Read({ file_path: "notes.txt" });\nreturn content.toUpperCase();';
  const task = { subagent_type: "worker", description: "Find the port", prompt: "Which port does it use?" };
  script(
    { calls: [["Script", { code }]] },
    { calls: [["Execute", { command: "echo broken; exit 3" }]] },
    { calls: [["Execute", { command: "sleep 600", background: true }]] },
    { calls: [["Task", task]] },
    { text: "The notes will say.", calls: [["Execute", { command: "until [ -e ../go ]; do sleep 0.05; done" }]] },
    { text: "It uses 8080." },
    { text: "The port is 8080.", stalls: true },
  );
  const page = await visit(link);
  await page.getByLabel("Autonomy").selectOption("high");
  await say(page, "Start the service");
  await see(page, "exit 3", ".call.failed");
  await page.locator("summary", { hasText: "1 call" }).click();
  await see(page, "notes.txt", ".inner");
  await see(page, "PORTS: 8080", ".output");
  await see(page, "sleep 600", ".chip");
  await page.locator("a.chip").waitFor();
  await look(page, "work");

  await page.locator("a.chip").click();
  await see(page, "The notes will say.");
  assert.equal(await page.locator("textarea").count(), 0);
  write("../go", "");
  await see(page, "It uses 8080.");
  await page.getByRole("link", { name: "Back to its session" }).click();
  await see(page, "Find the port", ".call.ok");
  await page.locator(".chip button").click();
  await page.locator(".chip").waitFor({ state: "detached" });
  await press(page, "Stop");
  await see(page, "sleep 600", ".note");
});
