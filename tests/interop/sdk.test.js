// The TypeScript SDK as a user gets it: packed, installed in an empty folder, and used against a real daemon.

import assert from "node:assert/strict";
import { fork, spawnSync } from "node:child_process";
import { once } from "node:events";
import { cpSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { createServer } from "node:http";
import { createRequire } from "node:module";
import { basename, join } from "node:path";
import { after, before, test } from "node:test";
import { setDefaultCACertificates } from "node:tls";

import { TYPES_FILE, typesOf } from "../../sdk/typescript/scripts/types.js";
import { launch, newPage } from "./support/browser.js";
import { Daemon } from "./support/daemon.js";
import { node } from "./support/eras.js";
import { temporaryFolder } from "./support/folders.js";
import { git, makeRepository } from "./support/repository.js";
import { until } from "./support/wait.js";

const SOURCE = join(import.meta.dirname, "../../sdk/typescript");
const [packed, project] = [temporaryFolder({ after }), temporaryFolder({ after })];
let MCPClient, TowlineError;

function succeed(cwd, command, ...args) {
  const { status, stdout, stderr, error } = spawnSync(command, args, { cwd, encoding: "utf8", timeout: 90_000 });
  assert.equal(status, 0, `${command} ${args.join(" ")}: ${error ?? stdout + stderr}`);
  return stdout;
}

before(async () => {
  const tarball = succeed(SOURCE, "npm", "pack", "--silent", "--ignore-scripts=false", "--pack-destination", packed);
  succeed(project, "npm", "install", "--prefix", ".", "--offline", "--no-audit", join(packed, tarball.trim()));
  cpSync(join(SOURCE, "consumer"), project, { recursive: true });
  succeed(project, "npm", "pkg", "set", "type=module");
  ({ MCPClient, TowlineError } = createRequire(join(project, "package.json"))("@towline/sdk"));
});

/** A daemon with the agent `dev`, a folder of plans and more config, and an admin's client. */
async function scene(t, { top = "", tls = false } = {}) {
  let client = undefined;
  // Agents and runs outlive the daemon, so they are ended first. Hooks run in order.
  t.after(async () => {
    try {
      await client.agents.stop("dev");
      for await (const run of client.runs.list()) if (!run.finished_at) await client.runs.cancel(run.id);
    } catch (error) {
      // Throwing would skip the hook that stops the daemon.
      t.diagnostic(`could not end the agent and the runs: ${error}`);
    }
    client?.close();
  });
  const folder = temporaryFolder(t);
  const [config, plans, cert] = ["towline.toml", "PRPs", "cert.pem"].map((name) => join(folder, name));
  const { command, args } = node("fixtures/agent.js");
  mkdirSync(plans);
  if (tls) {
    const request = `req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1 -keyout key.pem -out cert.pem
      -subj /CN=towline -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=critical,CA:FALSE`;
    succeed(folder, "openssl", ...request.split(/\s+/));
  }
  const lines = [
    top,
    `agents.dev = { command = ${JSON.stringify(command)}, args = ${JSON.stringify(args)}, cwd = "." }`,
    `rules = [{ on = "run:*", when = 'args.command.contains("push")', then = "ask" }]`,
    `prps.dirs = ["PRPs"]`,
    tls ? `tls = { cert = "cert.pem", key = "key.pem" }` : "",
  ];
  writeFileSync(config, lines.join("\n"));
  const daemon = await Daemon.forTest(t, { config });
  const apiKey = daemon.asRunner().headers.Authorization.replace("Bearer ", "");
  client = new MCPClient({ url: daemon.url, apiKey, reconnect: { retryForMs: 10_000 } });
  return { daemon, client, apiKey, folder, plans, cert };
}

const textOf = async (output) => (await Array.fromAsync(output, ({ text }) => text)).join("");
const idsOf = (list) => Array.fromAsync(list, ({ id }) => id);

test("the checked-in types are those of the daemon's OpenAPI document", async (t) => {
  const daemon = await Daemon.forTest(t, {});
  const advice = "sdk/typescript/src/openapi.ts is out of date: cargo build; npm run generate --prefix sdk/typescript";
  assert.ok(readFileSync(TYPES_FILE, "utf8") === (await typesOf(daemon.url)), advice);
});

test("the activity is listed across pages, and narrowed", async (t) => {
  const { client } = await scene(t);
  for (const command of ["true", "exit 3", "exit 4"]) {
    const run = await client.runs.start({ command });
    await until("the run to end", async () => (await client.runs.get(run.id)).finished_at);
  }
  const failed = client.activity.list({ action: "run:*", outcome: "failed", since: "1h", limit: 1 });
  assert.deepEqual(await Array.fromAsync(failed, (item) => item.arguments.command), ["exit 4", "exit 3"]);
});

test("a task is started, steered, reviewed and merged", async (t) => {
  const { client, folder } = await scene(t);
  const repo = join(folder, "app");
  makeRepository(repo, { "a.txt": "one\n" });
  const states = new Set();
  client.on("task-status", ({ state }) => states.add(state));
  await client.connect();

  const { id, folder: checkout } = await client.tasks.start({ text: "Wait", repo, check: "test -f b.txt" });
  assert.equal((await client.tasks.stop(id)).state, "stopped");
  for await (const { id: message } of client.messages.list({ task: id, state: "queued" })) await client.messages.discard(message);
  writeFileSync(join(checkout, "b.txt"), "two\n");
  await client.tasks.send(id, { text: "That will do" });
  assert.equal((await client.tasks.wait(id)).state, "ready");
  assert.match(await client.tasks.diff(id, { path: "b.txt" }), /^\+two$/m);
  const { tree } = await client.tasks.review(id);
  assert.equal((await client.tasks.merge(id, { tree })).commit, git(repo, "rev-parse", "main"));
  assert.deepEqual(await idsOf(client.tasks.list({ state: "merged" })), [id]);
  await until("the last event", () => states.has("merged"));
});

test("a consumer type-checks against the packed declarations, with Node's types or a browser's", () => {
  const modules = join(import.meta.dirname, "node_modules");
  const tsc = [join(modules, ".bin/tsc"), "--strict", "--noEmit", "--module", "nodenext", "--target", "esnext"];
  const forNode = ["--lib", "esnext", "--typeRoots", join(modules, "@types"), "--types", "node", "--skipLibCheck"];
  succeed(project, ...tsc, "--lib", "es2022,dom", "types.ts");
  succeed(project, ...tsc, ...forNode, "types.ts", "restart.ts");
});

test("a program works over TLS and through kill -9, misses and repeats nothing, and then exits", async (t) => {
  const { daemon, client, apiKey, folder, plans, cert } = await scene(t, { tls: true });
  assert.match(daemon.url, /^https:/);
  const untrusted = await client.connect().catch((error) => error);
  setDefaultCACertificates([readFileSync(cert, "utf8")]);
  assert.equal(untrusted?.kind, "certificate");

  const url = `${daemon.url.replace("https", "wss")}/ws`;
  const env = { NODE_EXTRA_CA_CERTS: cert, URL: url, KEY: apiKey, GATE: join(folder, "gate") };
  const child = fork(join(project, "restart.ts"), { env, execArgv: [], silent: true });
  const requests = [];
  let errors = "";
  child.on("message", (request) => requests.push(request));
  child.stderr.on("data", (text) => (errors += text));
  const asks = (request) => until(request, () => requests.includes(request) || child.exitCode !== null);
  try {
    await asks("kill");
    assert.equal(child.exitCode, null, errors);
    await daemon.crashAndRestart(async () => {
      writeFileSync(join(plans, "menu.md"), "# PRP-007: Menu\n\n## progress\n[bb] Which database?\n");
      child.send("killed");
      await asks("restart");
    });
    child.send("restarted");
    await until("the program to exit", () => child.exitCode !== null);
  } finally {
    child.kill("SIGKILL");
  }
  assert.deepEqual({ code: child.exitCode, errors }, { code: 0, errors: "" });
});

test("a page of another origin works in Chromium, through kill -9", async (t) => {
  const site = createServer(async ({ url }, response) => {
    if (!url.endsWith(".js")) return response.setHeader("content-type", "text/html").end("<title>SDK</title>");
    const script = await readFile(join(project, "node_modules/@towline/sdk/dist", basename(url)));
    response.setHeader("content-type", "text/javascript").end(script);
  });
  await once(site.listen(0, "127.0.0.1"), "listening");
  t.after(() => site.close());
  const origin = `http://127.0.0.1:${site.address().port}`;
  const { daemon, client, apiKey } = await scene(t, { top: `allowed_origins = ["${origin}"]` });
  const browser = await launch();
  const page = await newPage(t, browser, {}).finally(() => t.after(() => browser.close()));
  await page.goto(origin);

  const options = { url: daemon.url.replace("http", "ws"), apiKey, reconnect: true };
  const app = await page.evaluateHandle(async (options) => {
    const { MCPClient } = await import("/index.js");
    const [client, seen] = [new MCPClient(options), []];
    client.on("agent-status", ({ id, state }) => seen.push(`${id} ${state}`));
    client.on("prp-update", ({ id, status }) => seen.push(`${id} ${status}`));
    await client.connect();
    const run = await client.runs.start({ command: "printf 'ready '; cat", stdin: true });
    const output = client.runs.output(run.id);
    return { client, seen, run, output, first: (await output.next()).value.text };
  }, options);
  await daemon.crashAndRestart();
  await client.status();
  await client.prps.create({ title: "Menu" });

  const result = await app.evaluate(async ({ client, run, output, first }) => {
    const [message] = await client.messages.send({ to: "dev", text: "Hello" });
    await client.runs.input(run.id, "né 🚢", { eof: true });
    const { status, requestId } = await client.runs.get("missing").catch((error) => error);
    return {
      output: first + (await Array.fromAsync(output, ({ text }) => text)).join(""),
      reply: (await client.messages.wait(message.id)).reply,
      error: [status, typeof requestId],
    };
  });
  assert.deepEqual(result, { output: "ready né 🚢", reply: "You **said**: Hello", error: [404, "string"] });
  await page.waitForFunction(({ seen }) => seen.includes("PRP-001 planned") && seen.includes("dev idle"), app);
});

test("every call reaches its route", async (t) => {
  const { daemon, client, apiKey } = await scene(t);
  const { runs, approvals, messages, agents, prps } = client;

  await t.test("a run takes any bytes once, and is paused, resumed and cancelled", async () => {
    const { id } = await runs.start({ command: "cat", stdin: true });
    const bytes = Uint8Array.from({ length: 300_000 }, (_, i) => i % 251);
    for (let i = 0; i < 2; i++) await runs.input(id, bytes, { id: "once" });
    assert.equal((await runs.pause(id)).state, "paused");
    assert.equal((await runs.resume(id)).state, "running");
    await runs.input(id, "", { eof: true });
    const chunks = await Array.fromAsync(runs.output(id));
    assert.ok(Buffer.concat(chunks.map(({ bytes }) => bytes)).equals(bytes));
    const later = await Array.fromAsync(runs.output(id, { cursor: chunks[0].cursor }));
    assert.ok(Buffer.concat([chunks[0], ...later].map(({ bytes }) => bytes)).equals(bytes));

    const sleeper = await runs.start({ command: "echo so far; sleep 60" });
    for await (const { text } of runs.output(sleeper.id)) if (text) break;
    assert.equal(await textOf(runs.output(sleeper.id, { follow: false })), "so far\n");
    assert.equal((await runs.cancel(sleeper.id)).state, "cancelled");
    assert.deepEqual(await idsOf(runs.list({ limit: 1 })), [sleeper.id, id]);
    assert.deepEqual(await idsOf(runs.list({ state: "completed" })), [id]);
  });

  await t.test("text keeps a byte order mark, and marks a character that was left unfinished", async () => {
    const { id } = await runs.start({ command: String.raw`printf '\357\273\277a\303'` });
    assert.equal(await textOf(runs.output(id)), "\ufeffa\ufffd");
  });

  await t.test("an approval is edited or rejected, once", async () => {
    const edited = await runs.start({ command: "echo push" });
    const output = textOf(runs.output(edited.id));
    const asked = await approvals.get(edited.approval_id);
    const edit = { arguments: { ...asked.arguments, command: "echo pull" }, notes: "not yet" };
    for (let i = 0; i < 2; i++) assert.equal((await approvals.approve(asked.id, edit)).state, "modified");
    assert.equal(await output, "pull\n");
    await assert.rejects(approvals.reject(asked.id), { kind: "refused", status: 409 });

    const refused = await runs.start({ command: "echo push again" });
    assert.equal((await approvals.reject(refused.approval_id, { notes: "no" })).notes, "no");
    assert.equal(await textOf(runs.output(refused.id)), "");
    assert.equal((await runs.get(refused.id)).reason, "denied");
  });

  await t.test("a message is sent once under its key, and is retried or discarded when dead", async () => {
    const updates = [];
    await client.on("message-update", ({ state }) => updates.push(state)).connect();
    const send = () => messages.send({ to: "dev", text: "Wait" }, { idempotencyKey: "mine" });
    const [{ id }] = await send();
    assert.equal((await send())[0].id, id);
    const cutOff = async () => {
      await until("its turn", () => updates.splice(0).includes("delivered"));
      await agents.interrupt("dev");
      assert.equal((await messages.wait(id)).state, "dead");
    };
    await cutOff();
    assert.deepEqual(await idsOf(messages.list({ state: "dead" })), [id]);
    await messages.retry(id);
    await cutOff();
    assert.equal((await messages.discard(id)).state, "discarded");
  });

  await t.test("agents, plans and the status", async () => {
    await agents.start("dev");
    assert.equal((await agents.pause("dev")).state, "paused");
    assert.equal((await agents.resume("dev")).state, "idle");
    assert.deepEqual(await idsOf(agents.list()), [(await agents.get("dev")).id]);
    const { id, path } = await prps.create({ title: "Menu", goal: "Serve it." });
    assert.equal((await prps.note(id, { code: "bb", text: "Which database?" })).status, "blocked");
    assert.equal((await prps.get(path)).id, id);
    assert.deepEqual(await idsOf(prps.list({ status: "blocked" })), [id]);
    assert.equal((await client.status()).status, "ok");
  });

  await t.test("a refusal carries the problem, and stops the events", async () => {
    for (const [key, status] of [
      ["wrong", 401],
      [daemon.http().key, 403],
    ]) {
      const refused = new MCPClient({ url: daemon.url, apiKey: key });
      const error = await new Promise((resolve) => refused.on("error", resolve).on("run-status", () => {}));
      assert.ok(error instanceof TowlineError && error.requestId && error.message.includes(error.detail));
      assert.deepEqual([error.status, refused.state], [status, "disconnected"]);
    }
  });

  await t.test("a cursor that can't be replayed gives a reset", async (t) => {
    const late = new MCPClient({ url: daemon.url, apiKey, after: "999999999" });
    t.after(() => late.close());
    await new Promise((resolve) => late.on("reset", resolve));
    assert.notEqual(late.cursor, "999999999");
  });
});
