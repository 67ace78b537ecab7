import assert from "node:assert/strict";
import { look, press, say, scenario, script, see, visit, write } from "../rig.js";

const MARKUP = `<img id=made src=x onerror="document.title='ran'"><b id=made>`;

await scenario(async (link) => {
  const { origin } = new URL(link);
  const elsewhere = origin.replace("127.0.0.1", "localhost");
  const file = `${MARKUP}.html`;
  write(file, `${MARKUP}\n`);
  script(
    {
      reasoning: MARKUP,
      text: `${MARKUP}\n\n# ${MARKUP}\n\n[script](javascript:void(0)) [data](data:text/html,a) [own](${origin}/?token=a) [near](/sign-in)
![picture](${elsewhere}/a.png) [page](${elsewhere}/b)\n\n|${MARKUP}|\n|-|\n\n\`\`\`${MARKUP}\n${MARKUP}\n\`\`\`\n\n${"w".repeat(500)}`,
      calls: [
        ["TodoWrite", { todos: [{ content: MARKUP, status: "pending" }] }],
        ["Read", { file_path: file }],
        ["Edit", { file_path: file, old_str: "<img", new_str: "<IMG" }],
      ],
    },
    { calls: [["Execute", { command: "touch a\u202eb" }]] },
    { calls: [["AskUser", { question: MARKUP, options: [MARKUP, "No"] }]] },
    { text: "All done." },
  );
  const page = await visit(link);
  const assertText = async () => assert.equal(await page.locator("#made, main img").count(), 0);
  await page.getByLabel("Autonomy").selectOption("off");
  await say(page, MARKUP);
  await see(page, "<IMG", ".question");
  await assertText();
  await press(page, "Approve");
  await see(page, "touch a‹U+202E›b", ".question");
  await press(page, "Deny");
  await see(page, MARKUP, ".options");
  await assertText();
  await press(page, MARKUP);
  await see(page, "All done.");
  for (const summary of await page.locator("summary").all()) await summary.click();
  for (const place of [
    ".prompt",
    ".thought",
    ".prose h2",
    ".prose th",
    ".code",
    ".output",
    ".todos",
    ".roster",
    "h1",
  ]) {
    await see(page, MARKUP, place);
  }
  const links = await page.locator(".prose a").evaluateAll((all) => all.map((one) => one.getAttribute("href")));
  assert.deepEqual(links, [`${elsewhere}/a.png`, `${elsewhere}/b`]);
  await look(page, "markup");
  await press(page, "Changes");
  await see(page, file, "dialog");
  await assertText();

  // Should a later page forget `h`, the browser itself refuses.
  const response = await page.reload();
  assert.match(
    response?.headers()["content-security-policy"] ?? "",
    /^default-src 'self';.*require-trusted-types-for 'script'/,
  );
});
