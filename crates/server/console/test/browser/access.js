import assert from "node:assert/strict";
import { chromium } from "playwright-core";
import { LAUNCH, drover, look, press, scenario, script, see, visit } from "../rig.js";

await scenario(async (link) => {
  script({ text: "Done." });
  drover("exec", "The owner's own");
  const { origin } = new URL(link);
  const page = await visit(origin);
  const signIn = async (/** @type {string} */ token) => {
    await page.getByLabel("Token").fill(token);
    await press(page, "Sign in");
  };
  await look(page, "sign-in");
  await signIn("drv_wrong");
  await page.waitForURL(/drv_wrong/);
  const token = drover("daemon", "token", "create", "--user", "ann", "--role", "member");
  await signIn(token);
  await see(page, "No sessions yet.", ".roster");
  assert.equal(page.url(), `${origin}/`);

  await press(page, "Change the theme");
  await press(page, "Change the theme");
  await page.goto(`${origin}/#/sessions/absent`);
  await page.reload();
  await see(page, "No session has the id absent");
  assert.equal(await page.evaluate(() => getComputedStyle(document.body).colorScheme), "dark");
  await press(page, "Sign out");
  await page.getByLabel("Token").waitFor();
  assert.equal(await page.evaluate(() => localStorage.getItem("token")), null);

  await signIn(token);
  await see(page, "ann", ".who");
  const tokens = drover("daemon", "token", "list", "--json")
    .split("\n")
    .map((line) => JSON.parse(line));
  drover("daemon", "token", "revoke", tokens.find(({ user }) => user === "ann").id);
  await page.getByLabel("Token").waitFor();

  // A private window installs nothing. This one also comes in as `drover web` sends it: by the file.
  const profile = await chromium.launchPersistentContext("../profile", LAUNCH);
  const app = await profile.newPage();
  await app.goto(`file://${process.env.HOME}/.drover/daemon/console.html`, { waitUntil: "commit" });
  await see(app, "The owner's own", ".roster");
  const { installabilityErrors } = await (await profile.newCDPSession(app)).send("Page.getInstallabilityErrors");
  await profile.close();
  assert.deepEqual(installabilityErrors, []);
});
