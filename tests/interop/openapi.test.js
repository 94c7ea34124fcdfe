// Schemathesis generates requests from the daemon's own OpenAPI document, and checks each answer against it.

import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { test } from "node:test";

import { towline } from "./support/approvals.js";
import { Daemon } from "./support/daemon.js";
import { EVERYTHING, node } from "./support/eras.js";
import { temporaryFolder } from "./support/folders.js";
import { PYTHON } from "./support/python.js";
import { serveProtected } from "./support/protected.js";
import { makeRepository } from "./support/repository.js";
import { post } from "./support/rest.js";
import { hold, read } from "./support/workshop.js";
import { until } from "./support/wait.js";

const AGENTS = ["dev", "reviewer"];

/** A stream and two sockets, which never end. */
const ENDLESS = ["/api/v1/events", "/ws", "/ws/mcp"];

/** It takes any 4xx for a fault, but no schema can say which names exist, or which members exclude each other. */
const UNSOUND = ["positive_data_acceptance"];

/**
 * The API runs commands, so no runner here has a shell: `true` ignores its text, and `sleep` gives runs that are live.
 * No task may name a command. The agents are scripted, the only tool is an echo, and plans go to a temporary folder.
 */
function configFor(folder, webhook, remote) {
  const program = ({ command, args }) => `command = ${JSON.stringify(command)}\nargs = ${JSON.stringify(args)}`;
  return `
[runners.default]
${program({ command: "/usr/bin/true", args: [] })}
[runners.idle]
${program({ command: "/bin/sleep", args: [] })}
[servers.everything]
${program(EVERYTHING.legacy)}
include = ["echo"]
[servers.remote]
url = "${remote}"
${AGENTS.map((name) => `[agents.${name}]\n${program(node("fixtures/agent.js"))}\ncwd = "."`).join("\n")}
[prps]
dirs = [${JSON.stringify(join(folder, "plans"))}]
[approvals]
hold = "10ms"
[[rules]]
on = "tool:everything/echo"
then = "ask"
[[rules]]
on = "task:start"
when = "args.check != null || args.setup != null"
then = "deny"
[[rules]]
on = "message:dev"
when = 'args.text == "Held"'
then = "ask"
[[notify]]
url = "${webhook}"
attempts = 1
`;
}

async function start(t) {
  // Agents and runs outlive the daemon, so they are ended first. Hooks run in order.
  t.after(async () => {
    for (const { id } of (await read(daemon, "tasks")).items) daemon.cli("task", "discard", id);
    for (const agent of AGENTS) towline(daemon, "agent", "stop", agent);
    await until("every run to end", async () => {
      const live = (await read(daemon, "runs?limit=500")).items.filter((run) => !run.finished_at);
      for (const { id } of live) daemon.cli("cancel", id);
      return live.length === 0;
    });
  });
  const webhook = createServer((_request, response) => response.writeHead(500).end()).listen(0, "127.0.0.1");
  t.after(() => webhook.close().closeAllConnections());
  await once(webhook, "listening");

  const folder = temporaryFolder(t);
  const config = join(folder, "towline.toml");
  mkdirSync(join(folder, "plans"));
  const remote = await serveProtected(t, "legacy");
  writeFileSync(config, configFor(folder, `http://127.0.0.1:${webhook.address().port}`, remote.url));
  const daemon = await Daemon.forTest(t, { config });
  return { daemon, folder };
}

/** Makes something of each kind, and gives the ids by the start of the paths that take them. */
async function seed(daemon, repo) {
  const make = async (path, body) => (await post(daemon, path, body)).id;
  const ids = async (path) => (await read(daemon, path)).items.map(({ id }) => String(id));
  const send = async (to, text) => (await post(daemon, "messages", { to, text })).items[0].id;
  const idle = () => make("runs", { runner: "idle", command: "100", stdin: true });

  const approvals = [];
  for (const message of "abcd") approvals.push(await hold(daemon, "everything", "echo", { message }));
  await post(daemon, `approvals/${approvals.pop()}/decision`, { status: "approved", allow_for: 600 });

  const done = await send("dev", "Hello");
  await until("the agent's answer", async () => (await read(daemon, `messages/${done}`)).finished_at);
  await send("reviewer", "Wait");
  const queued = await send("reviewer", "Next");
  for (const name of ["revoked", "rotated"]) await post(daemon, "keys", { name });

  const attachments = [{ name: "note", data: btoa("text") }];
  const [held] = (await post(daemon, "messages", { to: "dev", text: "Held", attachments })).items;
  makeRepository(repo, { file: "" });
  const task = () => make("tasks", { agent: "dev", repo, text: "Hello" });

  const seeds = {
    "agents/": ["dev"],
    "approvals/": approvals,
    "approvals/{id}/attachments": [held.approval_id],
    "grants/": await ids("grants"),
    "keys/": ["revoked", "agent"],
    "keys/{name}/rotate": ["rotated"],
    "logins/": [await make("servers/remote/login")],
    "messages/": [queued, done],
    "notifications/": await ids("notifications"),
    "prps/": [await make("prps", { title: "Checkout", goal: "Take payments" })],
    "runs/": [await idle(), await make("runs", { command: "ignored" })],
    "runs/{id}/cancel": [await idle()],
    "runs/{id}/transcript": [(await read(daemon, "agents/dev")).run_id],
    "servers/": ["everything"],
    "servers/{name}/login": ["remote"],
    "tasks/": [await task()],
    "tasks/{id}/discard": [await task()],
  };
  return Object.fromEntries(Object.entries(seeds).map(([path, values]) => [`/api/v1/${path}`, values]));
}

test("Schemathesis finds no server error, and no answer that the OpenAPI document does not describe", async (t) => {
  const { daemon, folder } = await start(t);
  const { url, headers } = daemon.asRunner();
  const successes = join(folder, "successes");
  const env = {
    SCHEMATHESIS_HOOKS: join(import.meta.dirname, "support/schemathesis_hooks.py"),
    SEEDS: JSON.stringify(await seed(daemon, temporaryFolder(t))),
    SUCCESSES: successes,
    PYTHONDONTWRITEBYTECODE: "1",
    PYTHONHASHSEED: "0",
  };
  const args = [
    ["-m", "schemathesis.cli", "run", `${url}/openapi.json`, "--header", `Authorization: ${headers.Authorization}`],
    ["--checks", "all", "--exclude-checks", UNSOUND.join(), ...ENDLESS.flatMap((path) => ["--exclude-path", path])],
    ["--phases", "examples,coverage,fuzzing", "--seed", "1", "--max-examples", "10", "--no-shrink"],
    ["--continue-on-failure", "--request-timeout", "20", "--max-redirects", "0"],
    ["--generation-database", "none", "--suppress-health-check", "all", "--no-color"],
  ].flat();
  const { error, output } = await new Promise((resolve) => {
    const options = { cwd: folder, env, timeout: 100_000, maxBuffer: Infinity };
    execFile(PYTHON, args, options, (error, stdout, stderr) => resolve({ error, output: stdout + stderr }));
  });
  assert.ok(!error, output);

  // Refusals alone would match the document too.
  const succeeded = readFileSync(successes, "utf8").split("\n");
  const { paths } = await (await fetch(`${url}/openapi.json`, { headers })).json();
  const readable = Object.keys(paths).filter(
    (path) => paths[path].get && path.startsWith("/api/") && !ENDLESS.includes(path),
  );
  assert.deepEqual(
    readable.filter((path) => !succeeded.includes(`GET ${path}`)),
    [],
  );
});
