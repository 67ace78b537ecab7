import { execSync } from "node:child_process";
import { PHONE, drover, look, press, scenario, script, see, visit, write } from "../rig.js";

/** @param {object} value */
const answer = (value) => ({ text: JSON.stringify(value) });
/** @param {string} command */
const run = (command) => ({ calls: /** @type {[string, object][]} */ ([["Execute", { command }]]) });

await scenario(async (link) => {
  const address = link.replace(/#.*/, "#/missions");
  const page = await visit(address);
  await see(page, "No missions yet");

  execSync("git config user.name Ann && git config user.email ann@a.test && git commit -q --allow-empty -m Start");
  const assertions = [{ claim: "It greets.", checks: ["grep hello hello.txt"] }];
  const features = [{ id: "hello", description: "Write <b>hello.txt</b>.", after: [], assertions }];
  const milestones = [{ name: "Words", features }];
  const plan = { title: "Greet the user", brief: "Be brief.", setup: [], checks: [], milestones };
  script(answer({ questions: ["Which language?"], plan: null }), answer({ questions: [], plan }));
  drover("mission", "start", "--auto", "high", "--ask", "--retries", "0", "Greet.");
  await page.getByRole("link", { name: "Greet." }).click();
  await see(page, "Which language?");
  await press(page, "Answer");
  await page.getByLabel("Your answers").fill("English");
  await press(page, "Send");
  await see(page, "Be brief.");

  const done = answer({ outcome: "done", summary: "It greets now.", left_undone: [], discovered: [] });
  script(run("until test -f ~/go; do sleep 0.1; done; echo bye > bye.txt"), done);
  await press(page, "Approve");
  await see(page, "Execute until test", '[aria-label="At work"]');
  await look(page, "mission");
  write(`${process.env.HOME}/go`, "");
  await see(page, "The worker said that it was done, but");
  await page.locator("summary").click();
  await see(page, "Write <b>hello.txt</b>.", "details");
  await look(page, "mission-paused");

  const untested = { assertion: 1, verdict: "untested", action: "", observed: "There is no program." };
  script(run("echo hello > hello.txt"), done, answer({ findings: [], rulings: [] }), answer({ results: [untested] }));
  await press(page, "Resume");
  await see(page, "Words · validated");
  const phone = await visit(address, PHONE);
  await phone.getByRole("link", { name: "Greet the user" }).click();
  await see(phone, "There is no program.");
  await look(phone, "mission-phone");
});
