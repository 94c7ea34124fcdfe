// The real Gemini CLI as an agent, with a scripted model. It is slow to start, so one run serves every case.

import assert from "node:assert/strict";
import { existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { after, afterEach, before, test } from "node:test";

import { onlyPending, towline } from "./support/approvals.js";
import { Daemon } from "./support/daemon.js";
import { temporaryFolder } from "./support/folders.js";
import { gemini, Model, USAGE } from "./support/gemini.js";
import { descendants, isRunning } from "./support/processes.js";
import { until } from "./support/wait.js";

/** Longer than the daemon's own `start_timeout`, which gives the better report. */
const START_MS = 70_000;

const RULES = [
  // Gemini CLI asks before it calls an MCP tool, and the call itself then meets the second rule.
  { on: "agent:other", then: "allow" },
  { on: "tool:ledger/append", when: 'caller.name == "agent:dev"', then: "ask" },
];

const DONE = { text: "Done." };
const call = (name, args) => ({ functionCall: { name, args } });
const shell = (command) => call("run_shell_command", { command });

const model = new Model();
let daemon;
/** The agent's status once it had started. */
let started;

// Hooks run in order, so the folders go after the processes that write to them.
after(async () => {
  const tree = started ? [started.pid, ...descendants(started.pid)] : daemon.processes;
  try {
    towline(daemon, "agent", "stop", "dev");
    await until("the agent's processes to exit", () => !tree.some(isRunning));
  } finally {
    for (const pid of tree.filter(isRunning)) process.kill(pid, "SIGKILL");
    model.close();
    await daemon.dispose();
  }
});
const home = temporaryFolder({ after });
const cwd = temporaryFolder({ after });

const exists = (name) => existsSync(join(cwd, name));
const read = (name) => readFileSync(join(cwd, name), "utf8");
const list = (...args) => JSON.parse(towline(daemon, ...args, "--json")).items;
const status = () => list("agent", "list")[0];

/** Sends a message, to which the model gives these answers, and gives its id. */
function send(...script) {
  model.script = script;
  return towline(daemon, "agent", "send", "--detach", "dev", "Go on.").trim();
}

/** Waits for a message's turn to end, which must leave it in this state. */
async function ended(id, state) {
  const message = await until("the turn to end", () =>
    list("agent", "messages").find((message) => message.id === id && !["queued", "delivered"].includes(message.state)),
  );
  assert.equal(message.state, state, message.reason);
  return message;
}

/** Has the agent run a command to its end. */
async function run(command, reply = DONE) {
  const id = send(shell(command), reply);
  towline(daemon, "approve", (await onlyPending(daemon)).id);
  await ended(id, "done");
}

before(async () => {
  writeFileSync(join(cwd, "ledger"), "");
  const args = [join(import.meta.dirname, "fixtures/ledger.js"), join(cwd, "ledger")];
  daemon = new Daemon({
    servers: { ledger: { command: process.execPath, args } },
    agents: { dev: gemini({ home, cwd, modelUrl: await model.listen() }) },
    rules: RULES,
  });
  await daemon.start();
  towline(daemon, "agent", "start", "dev");
  await until("the agent to start", () => ["idle", "error"].includes(status().state), START_MS);
  const agent = status();
  assert.equal(agent.state, "idle", `${agent.error}\n${agent.stderr}`);
  started = agent;
});

afterEach(async (t) => {
  daemon.explainFailure(t);
  // A case that fails in mid-turn would hold up the rest.
  if (status().message_id) daemon.cli("agent", "interrupt", "dev");
  await until("the agent to be idle", () => status().state === "idle");
});

test("a command runs once it is approved, and not before", async () => {
  const id = send(shell("touch allowed"), DONE);
  const approval = await onlyPending(daemon);
  assert.deepEqual([approval.action, approval.caller], ["agent:execute", "agent:dev"]);
  assert.deepEqual([approval.arguments.command, approval.arguments.cwd], ["touch allowed", cwd]);
  await until("the agent to be waiting", () => status().state === "waiting");
  assert.ok(!exists("allowed"));

  towline(daemon, "approve", approval.id);
  assert.equal((await ended(id, "done")).reply, DONE.text);
  assert.ok(exists("allowed"));
});

test("a rejected command never runs, and the turn goes on", async () => {
  const id = send(shell("touch rejected"), DONE);
  towline(daemon, "reject", (await onlyPending(daemon)).id);
  assert.equal((await ended(id, "done")).reply, DONE.text);
  assert.ok(!exists("rejected"));
});

test("an interrupt withdraws the open request, and the same agent takes the next message", async () => {
  const id = send(shell("touch withdrawn"), DONE);
  const approval = await onlyPending(daemon);
  towline(daemon, "agent", "interrupt", "dev");
  assert.match((await ended(id, "dead")).reason, /interrupted/);
  assert.deepEqual(list("approvals"), []);
  assert.notEqual(daemon.cli("approve", approval.id).status, 0);

  await ended(send(DONE), "done");
  assert.equal(status().pid, started.pid);
  assert.ok(!exists("withdrawn"));
});

test("an interrupt ends the command that is running", async () => {
  const id = send(shell("sh -c 'echo $$ > pid; exec sleep 600'; touch finished"), DONE);
  towline(daemon, "approve", (await onlyPending(daemon)).id);
  const pid = await until("the command to start", () => exists("pid") && Number(read("pid")));
  assert.ok(isRunning(pid));

  towline(daemon, "agent", "interrupt", "dev");
  assert.match((await ended(id, "dead")).reason, /interrupted/);
  await until("the command to end", () => !isRunning(pid));
  assert.equal(status().pid, started.pid);
  assert.ok(!exists("finished"));
});

test("an edit shows its diff, and is made once it is approved", async () => {
  const path = join(cwd, "knots.txt");
  writeFileSync(path, "bowline\ngranny\n");
  const id = send(call("write_file", { file_path: "knots.txt", content: "bowline\nreef\n" }), DONE);
  const approval = await onlyPending(daemon);
  assert.deepEqual([approval.action, approval.arguments.paths], ["agent:edit", [path]]);
  assert.equal(approval.diff, `--- ${path}\n+++ ${path}\n@@ -1,2 +1,2 @@\n bowline\n-granny\n+reef\n`);
  assert.equal(read("knots.txt"), "bowline\ngranny\n");

  towline(daemon, "approve", approval.id);
  await ended(id, "done");
  assert.equal(read("knots.txt"), "bowline\nreef\n");
});

test("a command's approval names the folder that it will run in", async () => {
  mkdirSync(join(cwd, "hold"));
  const id = send(call("run_shell_command", { command: "touch stowed", dir_path: "hold", description: "Stow" }), DONE);
  const approval = await onlyPending(daemon);
  assert.equal(approval.arguments.cwd, join(cwd, "hold"));

  towline(daemon, "approve", approval.id);
  await ended(id, "done");
  assert.ok(exists("hold/stowed"));
});

test("the agent's MCP calls meet the rules, before and after a crash of the daemon", async () => {
  async function append(line, lines) {
    const earlier = read("ledger");
    const id = send(call("mcp_tools_ledger__append", { line }), DONE);
    const approval = await onlyPending(daemon);
    assert.deepEqual([approval.action, approval.arguments], ["tool:ledger/append", { line }]);
    assert.equal(read("ledger"), earlier);

    towline(daemon, "approve", approval.id);
    await ended(id, "done");
    assert.equal(read("ledger"), `${earlier}${line}\n`);
    assert.ok(model.toolResult.output.includes(JSON.stringify({ lines })), JSON.stringify(model.toolResult));
  }

  await append("cast off", 1);
  await daemon.crashAndRestart();
  await append("make fast", 2);
  assert.equal(status().pid, started.pid);
});

test("a request that was pending when the daemon was killed is approved after its restart, and runs once", async () => {
  const id = send(shell("echo once >> survived"), DONE);
  const approval = await onlyPending(daemon);

  await daemon.crashAndRestart();
  await until("the agent to be waiting", () => status().state === "waiting");
  assert.equal((await onlyPending(daemon)).id, approval.id);
  assert.ok(!exists("survived"));

  towline(daemon, "approve", approval.id);
  assert.equal((await ended(id, "done")).reply, DONE.text);
  assert.equal(read("survived"), "once\n");
  assert.equal(status().pid, started.pid);
});

test("verify confirms what a command printed, and takes the model's words as claims", async () => {
  await run("printf '%s passed' 12 # 14 passed", { text: "13 passed" });
  const exitCodes = { "12 passed": 0, "13 passed": 1, "14 passed": 1, "15 passed": 2 };
  for (const [text, expected] of Object.entries(exitCodes)) {
    const { status, stdout, stderr } = daemon.cli("verify", "dev", text);
    assert.equal(status, expected, `${text}: ${stdout}${stderr}`);
  }
});

test("the status adds up the tokens that the model reports", async () => {
  const earlier = status().tokens;
  await run("touch counted");
  // The model answered twice.
  const expected = {
    input: (earlier?.input ?? 0) + 2 * USAGE.promptTokenCount,
    output: (earlier?.output ?? 0) + 2 * USAGE.candidatesTokenCount,
    context: USAGE.totalTokenCount,
  };
  await until("the agent to be idle", () => status().state === "idle");
  assert.deepEqual(status().tokens, expected);
});
