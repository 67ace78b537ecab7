// What the scenarios in browser/ share. `crates/cli/tests/it/console.rs` runs each in a scratch project and home.

import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { appendFileSync, mkdirSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { chromium } from "playwright-core";

/** @import { BrowserContextOptions, Page } from "playwright-core" */

const { DROVER_BIN = "", REPLIES = "", DROVER_PICTURES, CHROMIUM = "/usr/bin/chromium" } = process.env;
const PATIENCE_MS = 40_000;
export const PHONE = { viewport: { width: 390, height: 780 }, isMobile: true, hasTouch: true, deviceScaleFactor: 2 };
export const LAUNCH = { executablePath: CHROMIUM, viewport: { width: 1280, height: 860 } };

/** @type {import("node:child_process").ChildProcess} */
let daemon;
/** @type {import("playwright-core").Browser} */
let browser;
/** @type {string[]} What no scenario allows: an exception, a breach of the page's policy, or a request elsewhere. */
const faults = [];

/** @param {string[]} args */
export function drover(...args) {
  return execFileSync(DROVER_BIN, args, { encoding: "utf8", stdio: "pipe" }).trim();
}

/**
 * Adds to the model's script. A reply that `stalls` stops halfway through its text.
 * @param {{ text?: string, reasoning?: string, calls?: [string, object][], stalls?: boolean }[]} replies
 */
export function script(...replies) {
  appendFileSync(REPLIES, replies.map((reply) => `${JSON.stringify(reply)}\n`).join(""));
}

/**
 * @param {string} path
 * @param {string} text
 */
export function write(path, text) {
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, text);
}

export async function startDaemon() {
  daemon = spawn(DROVER_BIN, ["daemon", "start", "--foreground"], { stdio: "inherit" });
  for (;;) {
    try {
      return drover("daemon", "status");
    } catch {
      assert.equal(daemon.exitCode, null);
      await sleep(20);
    }
  }
}

export async function killDaemon() {
  daemon.kill("SIGKILL");
  await once(daemon, "exit");
}

/** @param {(link: string) => Promise<void>} steps Given the link that `drover web` prints. */
export async function scenario(steps) {
  process.on("exit", () => daemon.kill());
  await startDaemon();
  browser = await chromium.launch(LAUNCH);
  try {
    await steps(drover("web", "--no-open"));
  } catch (error) {
    for (const page of browser.contexts().flatMap((context) => context.pages())) {
      console.error(await page.locator("body").ariaSnapshot());
    }
    throw error;
  } finally {
    faults.forEach((fault) => console.error(fault));
    await browser.close();
    daemon.kill();
  }
  assert.deepEqual(faults, []);
}

/**
 * Opens a link in a browser that has never seen the console.
 * @param {string} link
 * @param {BrowserContextOptions} [device]
 */
export async function visit(link, device = LAUNCH) {
  const context = await browser.newContext(device);
  context.setDefaultTimeout(PATIENCE_MS);
  context.on("weberror", (error) => faults.push(String(error.error().stack)));
  context.on("console", (message) => /Security Policy|Trusted/.test(message.text()) && faults.push(message.text()));
  context.on(
    "request",
    (request) => new URL(request.url()).origin === new URL(link).origin || faults.push(request.url()),
  );
  const page = await context.newPage();
  await page.goto(link);
  return page;
}

/**
 * @param {Page} page
 * @param {string} name
 */
export function press(page, name) {
  return page.getByRole("button", { name, exact: true }).click();
}

/**
 * @param {Page} page
 * @param {string | RegExp} text
 * @param {string} [within] A selector.
 */
export function see(page, text, within = "main") {
  return page.locator(within).getByText(text).first().waitFor();
}

/**
 * @param {Page} page
 * @param {string} text
 */
export async function say(page, text) {
  await page.getByLabel("Prompt", { exact: true }).fill(text);
  await press(page, "Send");
}

/**
 * Checks that nothing is wider than its place. With DROVER_PICTURES, it also draws the page in light and in dark.
 * @param {Page} page
 * @param {string} name
 */
export async function look(page, name) {
  const overflows = (/** @type {Element[]} */ parts) =>
    parts.filter((part) => part.scrollWidth > part.clientWidth).map((part) => part.className);
  assert.deepEqual(
    await page.locator("body, .bar, .facts, .scroller, .dock, .button, dialog").evaluateAll(overflows),
    [],
    name,
  );
  if (!DROVER_PICTURES) return;
  for (const colorScheme of /** @type {const} */ (["dark", "light"])) {
    await page.emulateMedia({ colorScheme });
    await page.screenshot({
      path: `${DROVER_PICTURES}/console-${name}-${colorScheme}.png`,
      animations: "disabled",
      caret: "initial",
    });
  }
}
