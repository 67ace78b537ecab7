import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { PHONE, look, press, say, scenario, script, see, visit, write } from "../rig.js";

await scenario(async (link) => {
  const hooks = { UserPromptSubmit: [{ hooks: [{ type: "command", command: "touch hooked" }] }] };
  write(".drover/settings.json", JSON.stringify({ hooks }));
  script(
    { calls: [["AskUser", { question: "Which store should the cache use?", options: ["In memory", "On disk"] }]] },
    {
      calls: [
        [
          "ExitSpecMode",
          { title: "Cache the lookups", plan: "1. Add a `Cache` type.\n2. Use it in `lookup`.\n3. Test expiry." },
        ],
      ],
    },
    { calls: [["Create", { file_path: "src/cache.rs", content: `pub struct Cache;\n// ${"long ".repeat(40)}\n` }]] },
    { text: `The cache is in place.\n\n\`\`\`\n${"wide ".repeat(60)}\n\`\`\`` },
  );
  const page = await visit(link, PHONE);
  await page.getByLabel("Plan first").check();
  await page.getByLabel("Autonomy").selectOption("low");
  await look(page, "phone-start");
  await say(page, "Cache the lookups");

  await see(page, "touch hooked", ".question");
  assert.equal(await page.locator(".prompt").count(), 0);
  await press(page, "Trust them");
  await press(page, "On disk");
  assert.ok(existsSync("hooked"));
  await see(page, "Test expiry.", ".plan");
  await look(page, "phone-plan");
  await press(page, "Approve");
  await see(page, "The cache is in place.");
  assert.ok(existsSync("src/cache.rs"));
  await look(page, "phone-session");

  await press(page, "Menu");
  await see(page, "Cache the lookups", ".roster");
  await look(page, "phone-menu");
  await page.getByRole("link", { name: "New session" }).click();
  await see(page, "What should drover do?");
  await page.locator(".sidebar").waitFor({ state: "hidden" });
});
