import assert from "node:assert/strict";
import { execSync } from "node:child_process";
import { symlinkSync } from "node:fs";
import { PHONE, drover, look, scenario, see, visit, write } from "../rig.js";

const FRONT = `# Shop

Orders go to [billing](../systems/billing.md#refunds). <img src=x onerror=alert(1)>

\`\`\`mermaid
flowchart TD
  web["<b>Web shop"] -->|order| queue[Queue] --> billing[Billing] & stock[Stock]
  web -.->|reads| stock
  billing -->|retry| queue
\`\`\`

\`\`\`mermaid
sequenceDiagram
  actor U as Buyer
  U->>Shop: pay
  alt in stock
  Shop->>Shop: reserve
  Shop-->>U: receipt
  end
\`\`\`
`;

/** @param {string} subject */
function commit(subject) {
  execSync(`git add -A && git -c user.name=T -c user.email=t@example.test commit -qm ${subject}`);
}

await scenario(async (link) => {
  const page = await visit(link.replace(/#.*/, "#/readiness"));
  await see(page, "No reports yet");
  write("src/lib.rs", "#[test]\nfn works() {}\n");
  drover("readiness");
  write("README.md", "# Shop\n");
  drover("readiness");
  write("rustfmt.toml", "");
  write(".gitignore", "target\n");
  drover("readiness");
  await page.reload();
  await see(page, "2 of 5", '.figure[aria-label="Level"]');
  await see(page, "there is rustfmt.toml", ".criteria");
  assert.equal(await page.locator(".criteria li").count(), 82);
  assert.equal(await page.locator(".slot").count(), 3);
  await look(page, "readiness");

  write("drover-wiki/overview/index.md", FRONT);
  write("drover-wiki/systems/billing.md", "# Billing\n\n## Refunds\n\nThey take a week.\n");
  const square = (/** @type {number} */ size) => `<svg xmlns="http://www.w3.org/2000/svg" width="${size}" height="9"/>`;
  write("drover-wiki/tour.md", "# A tour\n\n![Step](tour/a%20&b.svg) ![Page](tour/b.png) ![Out](tour/out.png)\n");
  write("drover-wiki/tour/a &b.svg", square(20));
  await page.screenshot({ path: "drover-wiki/tour/b.png", clip: { x: 0, y: 0, width: 7, height: 7 } });
  symlinkSync("../../README.md", "drover-wiki/tour/out.png");
  commit("First");
  write("drover-wiki/tour/a &b.svg", square(30));
  write("drover-wiki/systems/billing.md", "# Billing\n\n## Refunds\n\nThey take a day.\n");
  await page.getByRole("link", { name: "Wiki" }).click();
  await page.locator(".wiki input[list]").fill(process.cwd());
  await page.keyboard.press("Enter");
  await see(page, "<b>Web shop", ".diagram svg");
  assert.equal(await page.locator(".diagram rect").count(), 6);
  assert.equal(await page.locator("article img").count(), 0);
  await look(page, "wiki");
  await page.getByRole("link", { name: "billing", exact: true }).click();
  await see(page, "They take a day.");
  const drawn = (/** @type {string} */ widths) =>
    page.waitForFunction(
      (widths) =>
        [...document.images]
          .flatMap((it) => (it.closest("article") ? [it.naturalWidth] : []))
          .join()
          .startsWith(widths),
      widths,
    );
  await page.getByRole("link", { name: "A tour" }).click();
  await drawn("30,7");
  await see(page, "Out: the wiki has no such picture");
  await page.getByLabel("Version").selectOption({ index: 1 });
  await drawn("20,7");
  await page.getByRole("link", { name: "Billing", exact: true }).click();
  await see(page, "They take a week.");
  await page.getByLabel("Search").fill("ORDERS queue");
  await see(page, "Orders go to", ".wiki nav");
  assert.equal(await page.locator(".wiki nav li").count(), 1);

  const phone = await visit(link.replace(/#.*/, `#/wiki?folder=${process.cwd()}`), PHONE);
  await see(phone, "receipt", ".diagram svg");
  await look(phone, "phone-wiki");
});
