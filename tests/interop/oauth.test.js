// Signing in to a remote server whose issuer is oidc-provider.

import assert from "node:assert/strict";
import { generateKeyPairSync } from "node:crypto";
import { once } from "node:events";
import { readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { json } from "node:stream/consumers";
import { test } from "node:test";

import { towline } from "./support/approvals.js";
import { barriers, launch, newPage, pair, SIZES } from "./support/browser.js";
import { connect } from "./support/clients.js";
import { Daemon, toPairs } from "./support/daemon.js";
import { EVERYTHING } from "./support/eras.js";
import { temporaryFolder } from "./support/folders.js";
import { login, signIn } from "./support/login.js";
import { serveProtected } from "./support/protected.js";
import { until } from "./support/wait.js";
import { read } from "./support/workshop.js";

const TOOL = "test_simple_text";

/** Starts a daemon with the protected server as `docs`, a local one beside it, and a webhook. */
async function start(t, remote, oauth) {
  const notices = [];
  const webhook = createServer(async (request, response) => {
    notices.push(await json(request));
    response.end();
  });
  t.after(() => webhook.close().closeAllConnections());
  await once(webhook.listen(0, "127.0.0.1"), "listening");

  const config = join(temporaryFolder(t), "towline.toml");
  const configure = (docs, more) => {
    const notify = [{ url: `http://127.0.0.1:${webhook.address().port}` }];
    writeFileSync(config, toPairs({ servers: { docs, local: EVERYTHING.legacy }, notify, ...more }).join("\n"));
  };
  configure({ url: remote.url, ...(oauth && { oauth }) });
  const daemon = await Daemon.forTest(t, { config });
  const { env } = daemon.stdio();
  const status = () => read(daemon, "servers/docs");
  // The command line would block this process, in which the server runs.
  const call = async (server = "docs", tool = TOOL, args = {}) => {
    return (await connect(t, "legacy", daemon.http(server))).call(tool, args);
  };
  const untilDelivered = () => until("notices", async () => (await read(daemon, "notifications")).items.length === 0);
  return { daemon, env, notices, status, call, configure, untilDelivered };
}

for (const kind of ["legacy", "modern", "sse"]) {
  test(`a ${kind} server says that it wants sign-in, and one sign-in serves all clients through a crash`, async (t) => {
    const remote = await serveProtected(t, kind);
    const { daemon, env, notices, status, call, untilDelivered } = await start(t, remote);
    const early = await connect(t, "legacy", daemon.http());
    await assert.rejects(call(), /wants sign-in; run "towline login docs"/);
    await assert.rejects(early.call(`docs__${TOOL}`), /towline login docs/);
    assert.equal(await call("local", "echo", { message: "on" }), "Echo: on");
    assert.partialDeepStrictEqual(await status(), { wants_sign_in: true, signed_in: false, healthy: false });
    await untilDelivered();

    await daemon.crashAndRestart();
    assert.match(towline(daemon, "status"), /docs +wants sign-in/);
    const waiting = await connect(t, "legacy", daemon.http());
    assert.ok(!(await waiting.client.listTools()).tools.some(({ name }) => name.startsWith("docs__")));
    await signIn(env, "docs");
    await waiting.inbox.expect("notifications/tools/list_changed");
    assert.ok(await waiting.call(`docs__${TOOL}`));
    assert.partialDeepStrictEqual(await status(), { wants_sign_in: false, signed_in: true, healthy: true });

    await daemon.crashAndRestart();
    assert.ok(await (await connect(t, "modern", daemon.http("docs"))).call(TOOL));
    assert.equal(remote.issuer.logins, 1);
    await untilDelivered();
    const told = notices.map(({ type, text }) => `${type}: ${text}`);
    assert.deepEqual(told, ["server.wants_sign_in: The server docs wants sign-in. Run: towline login docs"]);

    towline(daemon, "logout", "docs");
    await assert.rejects(call(), /towline login docs/);
  });
}

test("a token is in no file, log or answer, even if the server repeats it", async (t) => {
  const remote = await serveProtected(t, "legacy");
  const { daemon, env, call } = await start(t, remote);
  await signIn(env, "docs");
  await call();
  const entries = readdirSync(env.TOWLINE_DATA_DIR, { recursive: true, withFileTypes: true });
  const files = entries.filter((entry) => entry.isFile()).map(({ parentPath, name }) => join(parentPath, name));
  const seen = [towline(daemon, "audit"), await call("local", "get-env")];
  assert.match(seen[0], /server\.login/);
  seen.push(...files.map((file) => readFileSync(file, "latin1")));

  const [token] = remote.issuer.secrets;
  const { client } = await connect(t, "legacy", daemon.http("docs"));
  const echoed = await client.getPrompt({ name: "test_prompt_with_arguments", arguments: { arg1: token, arg2: "b" } });
  assert.ok(JSON.stringify(echoed).includes("*".repeat(token.length)));
  for (const text of [...seen, daemon.log, JSON.stringify(echoed)]) {
    assert.ok(!remote.issuer.secrets.some((secret) => text.includes(secret)));
  }
});

test("a login is finished by pasting, after a restart, when the browser can't reach the daemon", async (t) => {
  const { daemon, env, call } = await start(t, await serveProtected(t, "legacy"));
  const warnings = await signIn(env, "docs", async (address, type) => {
    await daemon.crashAndRestart();
    type("http://127.0.0.1/oauth/callback?code=1&state=another");
    type(` ${address} `);
  });
  assert.match(warnings, /not where this sign-in ended/);
  assert.ok(await call());
});

test("a code is used once, however often the browser comes back with it", async (t) => {
  const remote = await serveProtected(t, "legacy");
  const { daemon, env, call } = await start(t, remote);
  await signIn(env, "docs", async (address) => {
    await Promise.all([fetch(address), fetch(address), fetch(address)]);
    assert.match(await (await fetch(address)).text(), /is signed in to/);
  });
  assert.deepEqual(remote.issuer.errors, []);
  assert.ok(await call());
  assert.equal((await fetch(`${daemon.url}/oauth/callback?code=1&state=unknown`)).status, 404);
});

test("a refused login and a wrong issuer each say what to do, and leave the sign-in as it was", async (t) => {
  const remote = await serveProtected(t, "legacy");
  const { env, call } = await start(t, remote);
  await signIn(env, "docs");
  const fails = async (pattern, ...args) => {
    const { status, stderr } = await login(env, ...args);
    assert.match(stderr, pattern);
    assert.equal(status, 1);
  };

  await fails(/not from its issuer/, "docs", (address) => fetch(address.replace(/iss=[^&]+/, "iss=https://other")));
  remote.issuer.refuses = true;
  await fails(/refused with "access_denied"; run "towline login docs" to try again/, "docs");
  remote.namedIssuer = remote.issuer.url.replace("127.0.0.1", "localhost");
  await fails(/the metadata there is that of .*set it as issuer/, "docs");
  await fails(/takes no sign-in/, "local");
  await fails(/there is no server "nothing"/, "nothing");
  assert.ok(await call());
});

test("a sign-in is renewed while nobody uses it, outlasts its issuer's outage, and says when it is revoked", async (t) => {
  const remote = await serveProtected(t, "legacy", { accessSeconds: 3 });
  const { issuer } = remote;
  const { env, notices, status, call, untilDelivered } = await start(t, remote);
  await signIn(env, "docs");
  await until("a renewal", () => issuer.refreshes > 0);

  issuer.isDown = true;
  const failure = await until("a call to fail", () => call().then(() => "", String));
  assert.match(failure, /got no new token/);
  assert.partialDeepStrictEqual(await status(), { wants_sign_in: false, signed_in: true });
  issuer.isDown = false;
  await until("a call to work", () => call().catch(() => ""));

  await issuer.revoke();
  await until("the status to tell", async () => (await status()).wants_sign_in);
  await assert.rejects(call(), /invalid_grant.*run "towline login docs"/);
  await untilDelivered();
  assert.equal(notices.length, 1);
  await signIn(env, "docs");
  assert.ok(await call());
});

test("a token that the server refuses is renewed once for all the calls that it fails", async (t) => {
  const remote = await serveProtected(t, "modern");
  const { daemon, env } = await start(t, remote);
  await signIn(env, "docs");
  const { call } = await connect(t, "modern", daemon.http("docs"));
  for (const round of [1, 2]) {
    await (await remote.issuer.find(remote.issuer.issued.at(-1).access_token)).destroy();
    await Promise.all(Array.from({ length: 20 }, () => call(TOOL)));
    assert.equal(remote.issuer.refreshes, round);
  }
});

test("a server that wants more scopes gets them at the next login, beside the earlier ones", async (t) => {
  const remote = await serveProtected(t, "legacy");
  const { daemon, env, status } = await start(t, remote);
  await signIn(env, "docs");
  const { call } = await connect(t, "legacy", daemon.http("docs"));
  remote.scope = "extra";
  await assert.rejects(call(TOOL), /more scopes for this \("extra"\); run "towline login docs"/);
  assert.partialDeepStrictEqual(await status(), { wants_sign_in: true, healthy: true });
  await signIn(env, "docs");
  assert.ok(await call(TOOL));
  assert.equal(remote.issuer.issued.at(-1).scope, "tools extra");
});

test("a sign-in outlasts a new secret_key, comes back with a lost key, and never goes to another url", async (t) => {
  const remote = await serveProtected(t, "legacy");
  const { daemon, env, call, configure } = await start(t, remote);
  await signIn(env, "docs");
  configure({ url: remote.url }, { secret_key: "a".repeat(32) });
  await daemon.crashAndRestart();
  assert.ok(await call());

  const file = join(env.TOWLINE_DATA_DIR, "secret.key");
  const key = readFileSync(file, "utf8");
  await daemon.crashAndRestart(async () => rmSync(file));
  await assert.rejects(call(), /encrypted with another key.*secret_key/);
  assert.equal(await call("local", "echo", { message: "on" }), "Echo: on");
  configure({ url: remote.url }, { secret_key: key });
  towline(daemon, "reload");
  await until("the key to be tried", () => call().catch(() => ""));

  const other = await serveProtected(t, "legacy");
  const find = t.mock.method(other.issuer, "find");
  configure({ url: other.url }, { secret_key: key });
  towline(daemon, "reload");
  await assert.rejects(call(), /wants sign-in/);
  assert.deepEqual(new Set(find.mock.calls.flatMap((call) => call.arguments)), new Set([""]));
});

test("a client signs in as itself with a secret or a key of each kind, and a wrong secret says where to look", async (t) => {
  const keys = { rsa: { modulusLength: 2048 }, ec: { namedCurve: "P-256" }, ed25519: {} };
  const common = { grant_types: ["client_credentials"], redirect_uris: [], response_types: [] };
  const clients = [{ ...common, client_id: "secret", client_secret: "a b+c/d" }];
  const tables = [{ client_id: "secret", client_secret: "a b+c/d" }];
  for (const [kind, options] of Object.entries(keys)) {
    const { publicKey, privateKey } = generateKeyPairSync(kind, options);
    const jwks = { keys: [publicKey.export({ format: "jwk" })] };
    clients.push({ ...common, client_id: kind, token_endpoint_auth_method: "private_key_jwt", jwks });
    const private_key = join(temporaryFolder(t), "key.pem");
    writeFileSync(private_key, privateKey.export({ format: "pem", type: "pkcs8" }));
    tables.push({ client_id: kind, private_key });
  }
  const remote = await serveProtected(t, "legacy", { clients });
  const grant = "client_credentials";
  const { daemon, env, call, configure } = await start(t, remote, { grant, client_id: "secret", client_secret: "no" });
  await assert.rejects(call(), /invalid_client.*check \[servers\.docs\.oauth\]/);
  for (const table of tables) {
    configure({ url: remote.url, oauth: { grant, ...table } });
    towline(daemon, "reload");
    assert.ok(await call());
    assert.equal((await remote.issuer.find([...remote.accepted].at(-1))).clientId, table.client_id);
  }
  await signIn(env, "docs");

  const other = await serveProtected(t, "legacy", { clients });
  remote.namedIssuer = other.issuer.url;
  towline(daemon, "logout", "docs");
  assert.match((await login(env, "docs")).stderr, /its client_id belongs to the issuer/);
  assert.deepEqual([other.issuer.issued, other.issuer.errors], [[], []]);
});

test("a wrong secret_key spoils no sign-in, and says so", async (t) => {
  const remote = await serveProtected(t, "legacy", { accessSeconds: 3 });
  const { daemon, env, status, call, configure } = await start(t, remote);
  const setKey = (letter) => {
    configure({ url: remote.url }, { secret_key: letter.repeat(32) });
    towline(daemon, "reload");
  };
  setKey("a");
  await signIn(env, "docs");
  remote.issuer.isDown = true;
  setKey("b");
  await until("the status to tell", async () => (await status()).error?.includes("another key"));
  remote.issuer.isDown = false;
  await assert.rejects(call(), /another key/);
  setKey("a");
  await until("a call to work", () => call().catch(() => ""));
});

test("a server stops wanting sign-in once it takes calls or has other settings, and notifies once", async (t) => {
  const remote = await serveProtected(t, "modern");
  const { daemon, notices, status, configure, untilDelivered } = await start(t, remote);
  remote.isOpen = true;
  const { call } = await connect(t, "modern", daemon.http("docs"));
  for (let round = 0; round < 3; round++) {
    remote.isOpen = false;
    await assert.rejects(call(TOOL), /wants sign-in/);
    assert.equal((await status()).wants_sign_in, true);
    remote.isOpen = true;
    await call(TOOL);
    await until("the need to pass", async () => !(await status()).wants_sign_in);
  }
  remote.isOpen = false;
  await assert.rejects(call(TOOL), /wants sign-in/);
  configure({ url: remote.url, headers: { "X-API-Key": "another" } });
  towline(daemon, "reload");
  assert.partialDeepStrictEqual(await status(), { wants_sign_in: false, healthy: true });
  await untilDelivered();
  assert.equal(notices.length, 1);
});

test("a sign-in that can't be renewed says so at the login, and again when it ends", async (t) => {
  const remote = await serveProtected(t, "legacy", { accessSeconds: 2 });
  const { daemon, env, status, configure } = await start(t, remote, { scopes: "tools" });
  assert.match(await signIn(env, "docs"), /no refresh token.*offline_access/);
  await until("the status to tell", async () => (await status()).error?.includes("its token has expired"));
  configure({ command: "true" });
  towline(daemon, "reload");
  towline(daemon, "logout", "docs");
  configure({ url: remote.url });
  towline(daemon, "reload");
  assert.equal((await status()).signed_in, false);
});

test("a person signs in and out on a phone", async (t) => {
  const { daemon, call } = await start(t, await serveProtected(t, "legacy"));
  await assert.rejects(call());
  const browser = await launch();
  const page = await newPage(t, browser, SIZES.phone);
  t.after(() => browser.close());
  const look = async (shown, name) => {
    assert.deepEqual(await barriers(shown), []);
    if (process.env.TOWLINE_SCREENSHOTS) await shown.screenshot({ path: join(process.env.TOWLINE_SCREENSHOTS, name) });
  };
  await pair(page, daemon);
  await page.goto(`${daemon.url}/tools`);
  await page.locator("#server-docs .badge", { hasText: "wants sign-in" }).waitFor();
  await look(page, "login-tile.png");
  await page.getByRole("button", { name: "Sign in" }).click();
  const link = page.getByRole("link", { name: /Continue at 127\.0\.0\.1/ });
  await link.waitFor();
  await look(page, "login-steps.png");
  const [tab] = await Promise.all([page.context().waitForEvent("page"), link.click()]);
  await tab.getByText("Towline is signed in to").waitFor();
  await look(tab, "login-callback.png");
  await tab.close();
  await page.getByText("Towline is signed in to").waitFor();
  assert.ok(await call());

  await page.goto(`${daemon.url}/tools`);
  await page.getByRole("button", { name: "Sign out" }).click();
  await page.getByRole("button", { name: "Sign in" }).waitFor();
  await assert.rejects(call(), /wants sign-in/);
});
