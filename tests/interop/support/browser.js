// The console in real Chromium, which can resolve no name and so reaches only loopback.

import assert from "node:assert/strict";

import axe from "axe-core";
import { chromium } from "playwright-core";

import { towline } from "./approvals.js";
import { PATIENCE_MS } from "./wait.js";

/** @import { TestContext } from "node:test" */
/** @import { Browser, BrowserContextOptions, Page } from "playwright-core" */
/** @import { Daemon } from "./daemon.js" */

export const SIZES = {
  phone: { viewport: { width: 390, height: 844 }, deviceScaleFactor: 2, isMobile: true, hasTouch: true },
  desktop: { viewport: { width: 1280, height: 800 } },
};

export function launch() {
  const executablePath = process.env.TOWLINE_CHROMIUM;
  assert.ok(executablePath, "set TOWLINE_CHROMIUM to Chromium's path, as scripts/test does");
  const args = ["--disable-gpu", "--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"];
  return chromium.launch({ executablePath, args });
}

/**
 * A browser that is not signed in. The test fails if a page throws, breaks its content security policy or asks another
 * host for anything. Every question is answered with yes.
 * @param {TestContext} t
 * @param {Browser} browser
 * @param {BrowserContextOptions} options
 */
export async function newPage(t, browser, options) {
  const context = await browser.newContext(options);
  context.setDefaultTimeout(PATIENCE_MS);
  /** @type {string[]} */
  const faults = [];
  t.after(async () => {
    await context.close();
    assert.deepEqual(faults, []);
  });
  const page = await context.newPage();
  page.on("pageerror", (error) => faults.push(error.stack ?? error.message));
  page.on("console", (message) => message.text().includes("Content Security") && faults.push(message.text()));
  page.on("request", (request) => request.url().startsWith("http://127.0.0.1:") || faults.push(request.url()));
  page.on("dialog", (dialog) => {
    if (dialog.type() !== "confirm") faults.push(`a script ran: ${dialog.message()}`);
    return dialog.accept();
  });
  return page;
}

/**
 * @param {Page} page
 * @param {Daemon} daemon
 * @param {string[]} args For `towline pair`.
 */
export async function pair(page, daemon, ...args) {
  await page.goto(towline(daemon, "pair", ...args).trim());
  await page.getByRole("button", { name: "Sign in" }).click();
  await untilLive(page);
}

/** @param {Page} page */
export function untilLive(page) {
  return page.locator("#line[data-state=live]").waitFor();
}

/**
 * What axe finds that is serious or worse.
 * @param {Page} page
 */
export async function barriers(page) {
  await page.evaluate(axe.source);
  /** @type {axe.AxeResults} */
  const { violations } = await page.evaluate("axe.run({resultTypes: ['violations']})");
  const serious = violations.filter(({ impact }) => impact === "serious" || impact === "critical");
  return serious.flatMap(({ id, nodes }) => nodes.map(({ html }) => `${id}: ${html.slice(0, 200)}`));
}
