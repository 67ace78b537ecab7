import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { drover, look, press, say, scenario, script, see, visit, write } from "../rig.js";

const CODE = `/// The wait before another attempt, in milliseconds.
pub fn backoff(attempt: u32) -> u64 {
    100 * 2u64.pow(attempt)
}
`;
const ANSWER = `The wait doubled without a limit, and overflowed at attempt 58. It now stops at **30 seconds**.

| Attempt | Before | After |
|---|--:|--:|
| 3 | 800 ms | 800 ms |
| 12 | 410 s | 30 s |

\`\`\`rust
assert_eq!(backoff(64), 30_000); // this used to panic
\`\`\``;
const todos = (/** @type {string[]} */ ...states) => ({
  todos: ["Cap the wait", "Run the tests"].map((content, at) => ({ content, status: states[at] })),
});

await scenario(async (link) => {
  write("src/retry.rs", CODE);
  write("check.sh", "echo 'running 12 tests'; until [ -e ../go ]; do sleep 0.05; done; echo 'test result: ok'");
  script({ text: "It parses the settings, and then starts the server." });
  drover("exec", "Explain how the service starts");
  const page = await visit(link);
  await see(page, "Carry on");
  assert.equal(await page.getByLabel("Folder").inputValue(), process.cwd());
  await look(page, "start");

  await page.getByLabel("Folder").fill(`${process.cwd()}/absent`);
  await say(page, "Retries wait far too long. Find out why, and fix it.");
  await see(page, /Cannot work in .*absent/);

  const edit = {
    file_path: "src/retry.rs",
    old_str: "100 * 2u64.pow(attempt)",
    new_str: "(100 * 2u64.pow(attempt.min(9))).min(30_000)",
  };
  script(
    {
      reasoning: "The backoff is the place to start.",
      calls: [
        ["Grep", { pattern: "backoff" }],
        ["Read", { file_path: "src/retry.rs" }],
      ],
    },
    {
      text: "Nothing limits `backoff`, so I will cap it.",
      calls: [
        ["TodoWrite", todos("in_progress", "pending")],
        ["Edit", edit],
      ],
    },
    { calls: [["Execute", { command: "touch denied" }]] },
    { calls: [["Execute", { command: "sh check.sh" }]] },
    { calls: [["TodoWrite", todos("completed", "completed")]] },
    { text: ANSWER },
  );
  await page.getByLabel("Folder").fill(process.cwd());
  await page.getByLabel("Autonomy").selectOption("off");
  await page.getByLabel("Prompt").press("Enter");
  await see(page, "min(30_000)", ".question .added");
  await see(page, "Nothing limits");
  await page.getByRole("img", { name: "Needs you" }).waitFor();
  await look(page, "approval");
  await page.reload();
  await see(page, "May drover make this change?");
  assert.equal(readFileSync("src/retry.rs", "utf8"), CODE);
  await press(page, "Approve");

  await see(page, "touch denied", ".question");
  await page.getByLabel("Say why not").fill("Run the checks instead");
  await press(page, "Deny");
  await see(page, "sh check.sh", ".question");
  await press(page, "Approve");
  await see(page, "running 12 tests", ".call.running");
  await say(page, "Show me the waits before and after.");
  await see(page, "Waits for the next step");
  await look(page, "working");
  write("../go", "");
  await page.getByRole("cell", { name: "410 s" }).waitFor();
  await see(page, "2 of 2 done");
  assert.equal(await page.locator(".prompt:not(.queued)").count(), 2);
  assert.match(drover("session", "show", "--json", page.url().split("/").at(-1) ?? ""), /Run the checks instead/);
  await look(page, "session");

  await press(page, "Changes");
  await see(page, "1 path changed", "dialog");
  await see(page, "min(30_000)", "dialog .added");
  await look(page, "changes");
  await press(page, "Close");
  await press(page, "Rename");
  await page.getByLabel("Name", { exact: true }).fill("Cap the backoff");
  await press(page, "Save");
  await see(page, "Cap the backoff", ".roster");

  await page.getByLabel("Autonomy").selectOption("high");
  await page.locator(".composer .model").click();
  await page.getByLabel("Model", { exact: true }).fill("openai/gpt-6.2-sol");
  await press(page, "Use it");
  await see(page, "gpt-6.2-sol", ".composer");
  script({ calls: [["Execute", { command: "touch unasked" }]] }, { text: "That needed no approval." });
  await page.locator("input[type=file]").setInputFiles(new URL("../../app/icon-192.png", import.meta.url).pathname);
  await page.getByAltText("Remove this picture").waitFor();
  await say(page, "One more");
  await see(page, "That needed no approval.");
  await see(page, "1 picture");

  // A session that `exec` saved is carried on.
  await page.getByLabel("Filter sessions").fill("service");
  await page.locator(".roster a").click();
  await see(page, "It parses the settings");
  script({ text: "On port 8080." });
  await say(page, "On which port?");
  await see(page, "On port 8080.");
});
