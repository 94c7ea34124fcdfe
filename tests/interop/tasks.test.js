// A task with each real agent, in the sandbox of the docs and under the preset `coding`, from its start to its merge.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { after, afterEach, before, describe, test } from "node:test";

import { AgentRig, writeFiles } from "./support/agent-rig.js";
import { towline } from "./support/approvals.js";
import { scripted } from "./support/model/index.js";
import { descendants, isRunning } from "./support/processes.js";
import { REAL_AGENTS } from "./support/real-agents.js";
import { git, makeRepository } from "./support/repository.js";
import { documentedSandbox, newlyInstalled, sandboxObstacle } from "./support/sandbox.js";
import { skipOutsideCi } from "./support/skip.js";
import { until } from "./support/wait.js";

/** An agent starts, and does much of its own start only in its first turn. */
const WORK_MS = 100_000;

const BUG = "exports.sum = (a, b) => a - b;";
const WRONG = "exports.sum = (a, b) => a * b;";
const FIX = "exports.sum = (a, b) => a + b;";

/** When it fails, it prints the steps by which the mock model mends that. So they reach it only if the output does. */
function checkScript(agent) {
  const steps = [agent.read("CHECKOUT/sum.js"), agent.edit("CHECKOUT/sum.js", WRONG, FIX), agent.shell("git commit -am 'Add the numbers'")];
  return `if (require("./sum.js").sum(2, 3) === 5) process.exit(0);
    const steps = ${JSON.stringify(JSON.stringify(steps))}.replaceAll("CHECKOUT", process.cwd());
    console.error("script:" + Buffer.from(steps).toString("base64url"));
    process.exit(1);`;
}

const skip = skipOutsideCi(sandboxObstacle());

for (const agent of REAL_AGENTS) {
  describe(agent.name, { skip }, () => {
    const rig = new AgentRig(newlyInstalled(agent));
    let id;
    const show = () => JSON.parse(towline(rig.daemon, "task", "show", id, "--json"));

    async function reaches(state) {
      const task = await until(`the task to be ${state}`, () => {
        const now = show();
        return [state, "failed", "stopped", "waiting"].includes(now.state) && now;
      }, WORK_MS);
      assert.equal(task.state, state, `${task.error}\n${task.agent_status?.stderr}\n${towline(rig.daemon, "approvals")}`);
      return task;
    }

    before(async () => {
      makeRepository(rig.cwd, { "sum.js": `${BUG}\n`, "check.js": checkScript(agent), "notes.txt": "" });
      writeFiles(rig.cwd, { "notes.txt": "the user's own edit\n" });
      const rest = `[repos.sums]\npath = "${rig.cwd}"\ncheck = "node check.js"\n[[rules]]\ncommands = ["node check.js"]\nthen = "allow"`;
      await rig.startDaemon({ top: 'preset = "coding"', table: documentedSandbox(agent, rig), rest });
    });
    after(async () => {
      if (id) rig.daemon.cli("task", "discard", id);
      await rig.dispose();
    });
    afterEach((t) => rig.daemon.explainFailure(t));

    test("its check fails, it mends that and commits, and the check passes, with nobody asked", async () => {
      const text = `Mend the halyard. ${scripted(agent.shell("sed -i 's/a - b/a * b/' sum.js"))}`;
      id = towline(rig.daemon, "task", "new", "--detach", "--repo", rig.cwd, text).trim();
      const task = await reaches("ready");
      assert.equal(task.agent_status.turns.done, 2);
      assert.equal(task.evidence.tree, git(task.folder, "rev-parse", "HEAD^{tree}"));
      assert.ok(task.tokens.input > 0);
      assert.equal(task.agent_status.pid, null);
      assert.equal(rig.read("sum.js"), `${BUG}\n`);
    });

    test("after its keeper and the daemon are both killed, it knows what was said, and is told to go on", async () => {
      towline(rig.daemon, "task", "send", "--detach", id, scripted(agent.shell("node check.js"), agent.shell("node --version")));
      const asked = await until("the agent to ask", () => rig.list("approvals")[0], WORK_MS);
      const { pid } = show().agent_status;
      const keeper = Number(readFileSync(`/proc/${pid}/stat`, "utf8").split(") ").at(-1).split(" ")[1]);
      const processes = [keeper, ...descendants(keeper)];
      await rig.daemon.crashAndRestart(async () => {
        for (const each of processes.filter(isRunning)) process.kill(each, "SIGKILL");
        await until("the agent to die", () => !processes.some(isRunning));
      });
      // Some agents' models see the cut-off command as failed, and the others' ask for it again.
      const hasEnded = () => {
        for (const { id } of rig.list("approvals")) if (id !== asked.id) towline(rig.daemon, "approve", id);
        return !["working", "waiting", "checking"].includes(show().state);
      };
      await until("the task to come to rest", hasEnded, WORK_MS);
      await reaches("ready");
      assert.match(rig.shown, /halyard.*go on with the task/);
    });

    test("the tree that is merged is the one that was reviewed, and the user's edit stays", () => {
      const { tree } = show();
      assert.match(towline(rig.daemon, "task", "diff", id), /^\+exports\.sum = \(a, b\) => a \+ b;$/m);
      towline(rig.daemon, "task", "merge", id, "--tree", tree);
      assert.equal(git(rig.cwd, "rev-parse", "main^{tree}"), tree);
      assert.equal(git(rig.cwd, "log", "-1", "--format=%s"), "Add the numbers");
      assert.equal(readFileSync(join(rig.cwd, "notes.txt"), "utf8"), "the user's own edit\n");
    });
  });
}
