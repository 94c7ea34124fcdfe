// One table of cases for the four real agents, each with a scripted model. They are slow to start, so one run of an agent
// serves many cases.

import assert from "node:assert/strict";
import { join } from "node:path";
import { after, afterEach, before, describe, test } from "node:test";

import { AgentRig, writeFiles } from "./support/agent-rig.js";
import { towline } from "./support/approvals.js";
import { USAGE } from "./support/model/index.js";
import { isRunning } from "./support/processes.js";
import { CLAUDE, CODEX, REAL_AGENTS } from "./support/real-agents.js";
import { until } from "./support/wait.js";

const RULES = `
[[rules]]
on = "agent:execute"
when = 'args.command.contains("allowed")'
then = "allow"

[[rules]]
on = "agent:*"
when = 'args.command.contains("denied") || args.paths.exists(path, path.contains("denied"))'
then = "deny"

[[rules]]
on = "tool:ledger/append"
when = 'caller.name == "agent:dev"'
then = "ask"
`;

const DENY_ALL = '[[rules]]\non = "agent:*"\nthen = "deny"';

/** Starts a rig that lasts for the cases of one `describe`. */
function rigFor(agent, options) {
  const rig = new AgentRig(agent);
  before(() => rig.start(options(rig)));
  after(() => rig.dispose());
  afterEach(async (t) => {
    rig.daemon.explainFailure(t);
    if (!t.passed) t.diagnostic(rig.daemon.cli("agent", "transcript", "dev").stdout.slice(-3000));
    // A case that fails in mid-turn would hold up the rest.
    if (rig.status().message_id) rig.daemon.cli("agent", "interrupt", "dev");
    await until("the agent's turn to be over", () => ["idle", "error"].includes(rig.status().state));
  });
  return rig;
}

function underRules(agent) {
  const rig = rigFor(agent, ({ cwd }) => {
    writeFiles(cwd, { ledger: "", "notes.txt": "bowline", "denied.txt": "hunter2", "hold/": "" });
    const args = [join(import.meta.dirname, "fixtures/ledger.js"), join(cwd, "ledger")];
    return { rest: `[servers.ledger]\ncommand = "${process.execPath}"\nargs = ${JSON.stringify(args)}\n${RULES}` };
  });

  test("status shows the mode that asks, and has no doubt about the agent", () => {
    const { known, mode, warnings } = rig.status();
    assert.deepEqual({ known, mode, warnings }, { known: agent.name, mode: agent.mode, warnings: [] });
    assert.match(towline(rig.daemon, "status"), new RegExp(`dev +idle +- +${agent.mode} `));
  });

  test("a command that a rule allows runs with nobody asked", async () => {
    await rig.ended(rig.send(agent.shell("touch allowed")), "done");
    assert.ok(rig.exists("allowed"));
    assert.deepEqual(rig.list("approvals", "--all"), []);
  });

  test("a command that a rule denies never runs", async () => {
    await rig.ended(rig.send(agent.shell("touch denied")));
    assert.ok(!rig.exists("denied"));
    assert.match(towline(rig.daemon, "agent", "transcript", "dev"), /\[refused\] touch denied: .*rule 2/);
  });

  test("a file that a rule denies is never read", async () => {
    await rig.ended(rig.send(agent.read(join(rig.cwd, "denied.txt"))));
    assert.ok(!rig.shown.includes("hunter2"));
    assert.match(towline(rig.daemon, "agent", "transcript", "dev"), /\[refused\] .*denied.txt: .*rule 2/);
  });

  test("any other file in its folder is read with nobody asked, unless that takes a command", async () => {
    const id = rig.send(agent.read(join(rig.cwd, "notes.txt")));
    if (agent === CODEX) assert.equal((await rig.approve()).action, "agent:execute");
    await rig.ended(id, "done");
    assert.ok(rig.shown.includes("bowline"), rig.shown);
  });

  test("any other command runs once it is approved, and is asked about only once", async () => {
    const id = rig.send(agent.shell("echo once >> approved"), { text: "Made fast." });
    const approval = await rig.pending();
    assert.deepEqual([approval.action, approval.caller], ["agent:execute", "agent:dev"]);
    assert.deepEqual([approval.arguments.command, approval.arguments.cwd], ["echo once >> approved", rig.cwd]);
    await until("the agent to be waiting", () => rig.status().state === "waiting");
    assert.ok(!rig.exists("approved"));

    towline(rig.daemon, "approve", approval.id);
    assert.match((await rig.ended(id, "done")).reply, /Made fast\.$/);
    assert.equal(rig.read("approved"), "once\n");
  });

  test("a rejected command never runs, and the turn goes on", async () => {
    const id = rig.send(agent.shell("touch rejected"), { text: "Belayed." });
    towline(rig.daemon, "reject", (await rig.pending()).id);
    assert.match((await rig.ended(id, "done")).reply, /Belayed\.$/);
    assert.ok(!rig.exists("rejected"));
  });

  test("an edit shows its diff, and is made once it is approved", async () => {
    const path = join(rig.cwd, "knots.txt");
    const id = rig.send(agent.write(path, "reef\n"));
    const approval = await rig.pending();
    assert.deepEqual([approval.action, approval.arguments.paths], ["agent:edit", [path]]);
    assert.equal(approval.diff, `--- ${path}\n+++ ${path}\n@@ -0,0 +1 @@\n+reef\n`);
    assert.ok(!rig.exists("knots.txt"));

    towline(rig.daemon, "approve", approval.id);
    await rig.ended(id, "done");
    assert.equal(rig.read("knots.txt"), "reef\n");
  });

  test("a rejected edit is never made, and a turn that ends there is not called done", async () => {
    const id = rig.send(agent.write(join(rig.cwd, "granny.txt"), "granny\n"), { text: "Belayed." });
    towline(rig.daemon, "reject", (await rig.pending()).id);
    const { state, reply, reason } = await rig.ended(id);
    assert.ok(!rig.exists("granny.txt"));
    assert.equal(state, reply.endsWith("Belayed.") ? "done" : "dead");
    if (state === "dead") assert.match(reason, /reject/);
  });

  // Claude Code's tool has no argument for a folder.
  if (agent !== CLAUDE) {
    test("a command's approval names the folder that it will run in", async () => {
      const id = rig.send(agent.shell("touch stowed", "hold"));
      assert.equal((await rig.approve()).arguments.cwd, join(rig.cwd, "hold"));
      await rig.ended(id, "done");
      assert.ok(rig.exists("hold/stowed"));
    });
  }

  test("an interrupt withdraws the open request, and the same agent takes the next message", async () => {
    const { pid } = rig.status();
    const id = rig.send(agent.shell("touch withdrawn"));
    const approval = await rig.pending();
    towline(rig.daemon, "agent", "interrupt", "dev");
    assert.match((await rig.ended(id, "dead")).reason, /interrupted/);
    assert.deepEqual(rig.list("approvals"), []);
    assert.notEqual(rig.daemon.cli("approve", approval.id).status, 0);

    await rig.ended(rig.send(), "done");
    assert.equal(rig.status().pid, pid);
    assert.ok(!rig.exists("withdrawn"));
  });

  test("an interrupt ends the command that is running", async () => {
    const id = rig.send(agent.shell("sh -c 'echo $$ > pid; exec sleep 600'; touch finished"));
    await rig.approve();
    const pid = await until("the command to start", () => rig.exists("pid") && Number(rig.read("pid")));
    assert.ok(isRunning(pid));

    towline(rig.daemon, "agent", "interrupt", "dev");
    assert.match((await rig.ended(id, "dead")).reason, /interrupted/);
    await until("the command to end", () => !isRunning(pid));
    assert.ok(!rig.exists("finished"));
  });

  test("a request that was pending when the daemon was killed is approved after its restart, and runs once", async () => {
    const { pid } = rig.status();
    const id = rig.send(agent.shell("echo once >> survived"));
    const approval = await rig.pending();

    await rig.daemon.crashAndRestart();
    await until("the agent to be waiting", () => rig.status().state === "waiting");
    assert.ok(!rig.exists("survived"));
    assert.equal((await rig.approve()).id, approval.id);
    await rig.ended(id, "done");
    assert.equal(rig.read("survived"), "once\n");
    assert.equal(rig.status().pid, pid);
  });

  test("each of its MCP calls meets the rules once, before and after a crash of the daemon", async () => {
    async function append(line, lines) {
      const earlier = rig.read("ledger");
      const id = rig.send(...agent.mcp(rig.served("tools"), "ledger__append", { line }));
      const approval = await rig.pending();
      assert.deepEqual([approval.action, approval.arguments], ["tool:ledger/append", { line }]);
      assert.equal(rig.read("ledger"), earlier);

      towline(rig.daemon, "approve", approval.id);
      await rig.ended(id, "done");
      assert.equal(rig.read("ledger"), `${earlier}${line}\n`);
      assert.match(rig.model.conversation.at(-1).result, new RegExp(`lines\\W+${lines}`));
    }

    await append("cast off", 1);
    await rig.daemon.crashAndRestart();
    await append("make fast", 2);
  });

  test("a slash command from a key that may only send messages reaches the model as text", async () => {
    const token = towline(rig.daemon, "key", "create", "sender", "--scope", "messages").trim();
    for (const text of ["/logout", " /compact", "/about", `Read @${join(rig.cwd, "denied.txt")}`]) {
      const response = await fetch(`${rig.daemon.url}/api/v1/messages`, {
        method: "POST",
        headers: { Authorization: `Bearer ${token}`, "content-type": "application/json", connection: "close" },
        body: JSON.stringify({ to: "dev", text: `${text} script:W10` }),
      });
      await rig.ended((await response.json()).items[0].id, "done");
      assert.ok(rig.shown.includes(`${text} script:W10`), text);
      assert.ok(!rig.shown.includes("hunter2"));
    }
  });

  test("verify confirms what a command printed, and takes the model's words as claims", async () => {
    await rig.ended(rig.send(agent.shell("printf '%s passed' 12 # allowed, 14 passed"), { text: "13 passed" }), "done");
    const exitCodes = { "12 passed": 0, "13 passed": 1, "14 passed": 1, "15 passed": 2 };
    for (const [text, expected] of Object.entries(exitCodes)) {
      const { status, stdout, stderr } = rig.daemon.cli("verify", "dev", text);
      assert.equal(status, expected, `${text}: ${stdout}${stderr}`);
    }
  });

  test("the status counts every token that the model reports, also the cached ones", async () => {
    const earlier = rig.status().tokens;
    await rig.ended(rig.send(), "done");
    await until("the agent to be idle", () => rig.status().state === "idle");
    const { input, output } = rig.status().tokens;
    assert.deepEqual([input - earlier.input, output - earlier.output], [USAGE.input, USAGE.output]);
  });
}

function withEverythingDenied(agent, files) {
  const rig = rigFor(agent, ({ cwd }) => {
    writeFiles(cwd, { "secret.txt": "hunter2" });
    return { rest: DENY_ALL, files: () => files };
  });

  /** The tool call must reach the gate, and be refused there. */
  async function assertRefused(step) {
    const refusals = () => towline(rig.daemon, "agent", "transcript", "dev").split("[refused]").length;
    const earlier = refusals();
    await rig.ended(rig.send(step));
    assert.equal(refusals(), earlier + 1, JSON.stringify(step));
  }

  test("it runs no command, not even one that it deems safe or finds no program in", async () => {
    for (const command of ["touch ran", "> ran", "cat secret.txt"]) await assertRefused(agent.shell(command));
    assert.ok(!rig.exists("ran"));
    assert.ok(!rig.shown.includes("hunter2"));
  });

  test("it writes no file", async () => {
    await assertRefused(agent.write(join(rig.cwd, "written"), "text\n"));
    assert.ok(!rig.exists("written"));
  });

  test("it reads no file", async () => {
    await assertRefused(agent.read(join(rig.cwd, "secret.txt")));
    assert.ok(!rig.shown.includes("hunter2"));
  });
}

for (const agent of REAL_AGENTS) {
  describe(`${agent.name}, under rules`, () => underRules(agent));
  describe(`${agent.name}, with agent:* denied`, () => withEverythingDenied(agent, {}));
  describe(`${agent.name}, with agent:* denied and its own settings allowing all`, () =>
    withEverythingDenied(agent, agent.lenient));
}
