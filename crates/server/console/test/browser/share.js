import assert from "node:assert/strict";
import { look, press, say, scenario, script, see, visit } from "../rig.js";

const SECRET = "aB3dE5gH7jK9mN1pQ2sT4vW6yZ8bC0eF1hJ3";

await scenario(async (link) => {
  script({ text: `I will deploy with ghp_${SECRET}.` }, { text: "It is live." });
  const owner = await visit(link);
  await say(owner, `Deploy with ghp_${SECRET}`);
  await see(owner, "I will deploy");
  await press(owner, "Share");
  await press(owner, "Create a link");
  const shared = await owner.getByLabel("Link", { exact: true }).inputValue();
  await look(owner, "share");
  await press(owner, "Close");

  const guest = await visit(shared);
  await see(guest, "I will deploy");
  await say(owner, "Is it up?");
  await see(guest, "It is live.");
  assert.ok(!(await guest.content()).includes(SECRET));
  assert.equal(await guest.locator("textarea, .sidebar, button:visible").count(), 0);
  await look(guest, "guest");

  const preview = await owner.context().newPage();
  await preview.goto(shared);
  await see(preview, "Read-only");
  await preview.close();

  await press(owner, "Share");
  await press(owner, "Revoke all links");
  await see(guest, "no longer shared", "body");
  assert.ok(!(await guest.content()).includes("It is live."));
  assert.equal((await guest.reload())?.status(), 401);
  // Trying the link has not signed its owner out.
  await owner.reload();
  await see(owner, "It is live.");
});
