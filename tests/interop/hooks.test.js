// Claude Code, Codex and Gemini CLI as their users start them, with the hook and the MCP entry of `towline connect`.

import assert from "node:assert/strict";
import { renameSync } from "node:fs";
import { join } from "node:path";
import { after, afterEach, before, describe, test } from "node:test";

import { AgentRig, writeFiles } from "./support/agent-rig.js";
import { towline } from "./support/approvals.js";
import { connect, HandRig, HOOKED_AGENTS } from "./support/by-hand.js";
import { toPairs } from "./support/daemon.js";
import { CLAUDE, CODEX } from "./support/real-agents.js";

const rule = (keys) => ["[[rules]]", ...toPairs(keys), ""].join("\n");
const forCommandsWith = (word, then) => rule({ on: "hook:*", when: `has(args.command) && args.command.contains("${word}")`, then });

const RULES = [
  forCommandsWith("allowed", "allow"),
  forCommandsWith("denied", "deny"),
  forCommandsWith("held", "ask"),
  rule({ writes: ["./guarded"], then: "deny" }),
  rule({ on: "tool:ledger/append", then: "ask" }),
].join("");

function startedByHand(hooked) {
  const { agent, shellTool } = hooked;
  const rig = new HandRig(hooked);
  before(() => {
    writeFiles(rig.cwd, { ledger: "", "hold/": "" });
    const args = [join(import.meta.dirname, "fixtures/ledger.js"), join(rig.cwd, "ledger")];
    return rig.start(["[servers.ledger]", ...toPairs({ command: process.execPath, args }), RULES].join("\n"));
  });
  after(() => rig.dispose());
  afterEach((t) => rig.daemon.explainFailure(t));

  /** Runs the steps, of which one must wait for a person, and gives its approval. */
  async function held(steps, decide) {
    const earlier = rig.list("approvals", "--all").length;
    const running = rig.run(...steps);
    const deciding = rig.pending().then(async (approval) => {
      await decide(approval);
      return approval;
    });
    const [approval] = await Promise.all([deciding, running]);
    assert.equal(rig.list("approvals", "--all").length, earlier + 1);
    return approval;
  }

  test("a command that a rule allows or that none matches runs, and one that a rule denies does not", async () => {
    await rig.run(agent.shell("touch allowed"), agent.shell("touch denied"), agent.shell("touch other"));
    assert.deepEqual(["allowed", "denied", "other"].map(rig.exists, rig), [true, false, true]);
    assert.match(rig.shown, /rule 2/);
    assert.deepEqual(rig.list("approvals", "--all"), []);
  });

  test("a held command runs once it is approved, and its approval names the agent", async () => {
    const approval = await held([agent.shell("echo once >> held", "hold")], ({ id }) => {
      assert.ok(!rig.exists("held") && !rig.exists("hold/held"));
      towline(rig.daemon, "approve", id);
    });
    assert.deepEqual([approval.action, approval.client], [`hook:${shellTool}`, agent.name]);
    assert.equal(rig.read(agent === CLAUDE ? "held" : "hold/held"), "once\n");
    if (agent === CODEX) assert.equal(approval.arguments.cwd, join(rig.cwd, "hold"));
  });

  /** Claude Code's tool has no argument for a folder, and its shell stays where a `cd` has left it. */
  const inFolder = (command) => (agent === CLAUDE ? [agent.shell("cd hold"), agent.shell(command)] : [agent.shell(command, "hold")]);

  test("the workspace is the folder that it started in, wherever a command runs", async () => {
    await rig.run(...inFolder("touch ../guarded"), agent.shell(`touch ${rig.cwd}/hold/guarded`));
    assert.deepEqual(["guarded", "hold/guarded"].map(rig.exists, rig), [false, true]);
  });

  test("a rejected command never runs, and the model reads why", async () => {
    await held([agent.shell("touch held-back")], ({ id }) => towline(rig.daemon, "reject", id, "-m", "Not today."));
    assert.ok(!rig.exists("held-back"));
    assert.match(rig.shown, /Not today/);
  });

  test("a command that the approver edits runs as edited", async () => {
    await held([agent.shell("touch held-first")], async (approval) => {
      const { url, headers } = rig.daemon.asRunner();
      const response = await fetch(`${url}/api/v1/approvals/${approval.id}/decision`, {
        method: "POST",
        headers: { ...headers, "content-type": "application/json", connection: "close" },
        body: JSON.stringify({ status: "modified", arguments: { ...approval.arguments, command: "touch held-second" } }),
      });
      assert.equal(response.status, 200, await response.text());
    });
    assert.deepEqual(["held-first", "held-second"].map(rig.exists, rig), [false, true]);
  });

  test("a call to a tool that Towline serves is decided once, as that tool", async () => {
    const steps = agent.mcp("towline", "ledger__append", { line: "cast off" });
    const approval = await held(steps, ({ id }) => towline(rig.daemon, "approve", id));
    assert.equal(approval.action, "tool:ledger/append");
    assert.match(approval.client, new RegExp(agent.name));
    assert.equal(rig.read("ledger"), "cast off\n");
  });

  test("nothing runs while Towline's binary is missing", async (t) => {
    renameSync(rig.binary, `${rig.binary}.away`);
    t.after(() => renameSync(`${rig.binary}.away`, rig.binary));
    await rig.run(agent.shell("touch unguarded"));
    assert.ok(!rig.exists("unguarded"));
  });

  test("with no daemon, what a rule holds or denies does not run, and the rest does", async () => {
    await rig.daemon.stop();
    const files = ["held-alone", "denied", "guarded", "alone"];
    await rig.run(...files.map((file) => agent.shell(`touch ${file}`)));
    assert.deepEqual(files.filter(rig.exists, rig), ["alone"]);
    assert.match(rig.shown, /Towline is not running/);
  });
}

for (const hooked of HOOKED_AGENTS) {
  const { agent } = hooked;
  describe(`${agent.name}, started by hand`, () => startedByHand(hooked));

  test(`${agent.name}, started by Towline, is not asked again by its user's hook`, async (t) => {
    const rig = new AgentRig(agent);
    t.after(() => {
      rig.daemon.explainFailure(t);
      return rig.dispose();
    });
    const files = (url) => hooked.install(url, connect(rig.daemon, hooked.client, rig.home));
    await rig.start({ rest: rule({ on: "hook:*", then: "ask" }), files });
    const id = rig.send(agent.shell("env > variables"));
    assert.equal((await rig.approve()).action, "agent:execute");
    await rig.ended(id, "done");
    assert.equal(rig.list("approvals", "--all").length, 1);
    // The hook of an agent that this one starts must not take that for Towline's.
    assert.doesNotMatch(rig.read("variables"), /^TOWLINE_GATED_CODEX=./m);
  });
}
