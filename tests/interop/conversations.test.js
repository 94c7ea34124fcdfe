// Each real agent keeps its conversation when all its processes die, and still asks afterwards.

import assert from "node:assert/strict";
import { after, afterEach, before, describe, test } from "node:test";

import { AgentRig } from "./support/agent-rig.js";
import { towline } from "./support/approvals.js";
import { isRunning } from "./support/processes.js";
import { REAL_AGENTS } from "./support/real-agents.js";
import { until } from "./support/wait.js";

const START_MS = 70_000;

for (const agent of REAL_AGENTS) {
  describe(agent.name, () => {
    const rig = new AgentRig(agent);
    before(() => rig.start({}));
    after(() => rig.dispose());
    afterEach((t) => rig.daemon.explainFailure(t));

    test("it knows what was said before it and the daemon were killed, and still asks", async () => {
      const first = rig.send(agent.shell("echo halyard"));
      await rig.approve();
      await rig.ended(first, "done");

      const earlier = rig.status().run_id;
      const processes = rig.processes();
      await rig.daemon.crashAndRestart(async () => {
        for (const pid of processes.filter(isRunning)) process.kill(pid, "SIGKILL");
        await until("the agent to die", () => !processes.some(isRunning));
      });
      const isBack = ({ run_id, state }) => run_id !== earlier && state === "idle";
      await until("the agent to be back", () => isBack(rig.status()), START_MS);

      const second = rig.send(agent.shell("pwd"), agent.shell("touch resumed"));
      // An agent that had lost what makes it ask would run this by itself.
      assert.match((await rig.approve()).arguments.command, /pwd/);
      await rig.pending();
      assert.ok(!rig.exists("resumed"));
      await rig.approve();
      const { reply } = await rig.ended(second, "done");
      assert.ok(rig.exists("resumed"));
      assert.match(rig.shown, /halyard/);
      assert.doesNotMatch(reply + towline(rig.daemon, "agent", "transcript", rig.status().run_id), /halyard/);
    });

    test("after a reset it knows nothing of that", async () => {
      const earlier = rig.status().run_id;
      rig.daemon.cli("agent", "reset", "dev");
      const isBack = ({ run_id, state }) => run_id !== earlier && state === "idle";
      await until("the agent to be back", () => isBack(rig.status()), START_MS);
      await rig.ended(rig.send(), "done");
      assert.doesNotMatch(rig.shown, /halyard/);
    });
  });
}
