// What another server on the console's host gets from a browser that is signed in.

import assert from "node:assert/strict";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { connect, createServer as createTcpServer } from "node:net";
import { join } from "node:path";
import { after, test } from "node:test";

import { towline } from "./support/approvals.js";
import { launch, newPage, pair, SIZES, untilLive } from "./support/browser.js";
import { Daemon } from "./support/daemon.js";
import { temporaryFolder } from "./support/folders.js";
import { hold, read, workshop } from "./support/workshop.js";

/** @import { Server } from "node:net" */
/** @import { TestContext } from "node:test" */

const browser = await launch();
after(() => browser.close());

/**
 * Gives the server's URL.
 * @param {TestContext} t
 * @param {Server} server
 */
async function listen(t, server) {
  t.after(() => void server.close());
  await once(server.listen(0, "127.0.0.1"), "listening");
  return `http://127.0.0.1:${server.address().port}`;
}

/**
 * Another port that leads to a daemon, as `ssh -L` or a proxy makes one.
 * @param {TestContext} t
 * @param {() => string} target The daemon's URL.
 */
function tunnel(t, target) {
  const server = createTcpServer((client) => {
    const daemon = connect(Number(new URL(target()).port), "127.0.0.1");
    client.on("error", () => daemon.destroy());
    daemon.on("error", () => client.destroy());
    client.pipe(daemon).pipe(client);
  });
  return listen(t, server);
}

test("a development server on another port gets nothing that reads or acts", async (t) => {
  const page = await newPage(t, browser, SIZES.desktop);
  const { daemon } = await workshop(t);
  await pair(page, daemon, "--role", "admin");
  const id = await hold(daemon, "everything", "echo", { message: "for the approver alone" });
  let cookie = "";
  const server = createServer((request, response) => {
    cookie = request.headers.cookie ?? "";
    response.writeHead(200, { "content-type": "text/html" }).end(`<a href="${daemon.url}/approvals/${id}">Open</a>`);
  });
  await page.goto(await listen(t, server));
  assert.match(cookie, /towline/);
  assert.equal(await page.evaluate("localStorage.length"), 0);

  for (const pair of cookie.split("; ")) {
    const headers = { authorization: `Bearer ${pair.split("=")[1]}` };
    assert.equal((await fetch(`${daemon.url}/api/v1/approvals`, { headers })).status, 401);
  }
  for (const more of [{}, { accept: "text/html" }, { "x-towline-secret": "0".repeat(64) }]) {
    const headers = { cookie, origin: daemon.url, ...more };
    const shown = await fetch(`${daemon.url}/approvals/${id}`, { headers });
    assert.doesNotMatch(await shown.text(), /for the approver alone/);
    const decided = await fetch(`${daemon.url}/approvals/${id}`, { method: "POST", headers, body: "verdict=approve" });
    assert.equal(decided.status, 401);
  }
  assert.equal((await read(daemon, `approvals/${id}`)).state, "pending");

  // A link from elsewhere, as in a notification, still opens signed in.
  await page.getByRole("link", { name: "Open" }).click();
  await page.getByText("for the approver alone").first().waitFor();
  await untilLive(page);
});

test("a browser signs in at public_url and at the daemon's own port of that host, and out of each alone", async (t) => {
  const page = await newPage(t, browser, SIZES.desktop);
  const publicUrl = await tunnel(t, () => daemon.url);
  const config = join(temporaryFolder(t), "towline.toml");
  writeFileSync(config, `public_url = "${publicUrl}"`);
  const daemon = await Daemon.forTest(t, { config });
  for (const which of ["url", "local_url"]) {
    await page.goto(JSON.parse(towline(daemon, "pair", "--json"))[which]);
    await page.getByRole("button", { name: "Sign in" }).click();
    await untilLive(page);
  }
  await page.goto(`${publicUrl}/settings`);
  await page.getByRole("button", { name: "dark" }).click();
  await page.locator("html[data-theme=dark]").waitFor();
  await untilLive(page);
  await page.getByRole("button", { name: "Sign out" }).click();
  await page.getByRole("heading", { name: "Sign in" }).waitFor();
  await page.goto(daemon.url);
  await untilLive(page);
});

test("an address that is no page is not shown as one", async (t) => {
  const page = await newPage(t, browser, SIZES.desktop);
  const daemon = await Daemon.forTest(t, {});
  await pair(page, daemon);
  const id = towline(daemon, "run", "--detach", "--", "echo '<h1>printed</h1>'").trim();
  await page.goto(`${daemon.url}/runs/${id}/text`);
  await page.getByText("This address is no page.").waitFor();
  assert.equal(await page.locator("h1").count(), 0);
});
