// A task's budget and its mode, with each real agent.

import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { after, afterEach, before, describe, test } from "node:test";

import { AgentRig } from "./support/agent-rig.js";
import { towline } from "./support/approvals.js";
import { scripted, USAGE } from "./support/model/index.js";
import { CLAUDE, CODEX, GEMINI, OPENCODE, REAL_AGENTS } from "./support/real-agents.js";
import { makeRepository } from "./support/repository.js";
import { until } from "./support/wait.js";

/** An agent starts, and does much of its own start only in its first turn. */
const WORK_MS = 100_000;

const MODES = { claude: ["acceptEdits", "plan"], codex: ["plan"], opencode: [], gemini: ["plan"] };

/** opencode knows of a model's price only what its config says. */
const PRICED = { provider: { mock: { models: { mock: { cost: { input: 1, output: 1 }, limit: { context: 1e6, output: 1e3 } } } } } };

/** How many calls of the model a task's tokens stand for. */
const calls = ({ tokens }) => Math.round(tokens.input / USAGE.input);

for (const agent of REAL_AGENTS) {
  describe(agent.name, () => {
    const rig = new AgentRig(agent);
    let id;
    const show = () => JSON.parse(towline(rig.daemon, "task", "show", id, "--json"));
    const begin = (...args) => (id = towline(rig.daemon, "task", "new", "--detach", "--repo", rig.cwd, ...args).trim());
    const send = (...args) => towline(rig.daemon, "task", "send", "--detach", id, ...args);
    const touching = (...names) => scripted(...names.map((name) => agent.shell(`touch ${name}`)));
    const isAtRest = (task) => ["ready", "failed", "stopped"].includes(task.state);

    /** Waits for the task's next request, and gives nothing if it comes to rest without one. */
    async function request() {
      const next = await until("the agent to ask", () => rig.list("approvals")[0] ?? isAtRest(show()), WORK_MS);
      return next === true ? undefined : next;
    }

    async function approve() {
      const asked = await request();
      assert.ok(asked, `nothing was asked: ${show().error}`);
      towline(rig.daemon, "approve", asked.id);
    }

    async function reaches(state, turns) {
      const task = await until(`the task to be ${state}`, () => {
        const now = show();
        return isAtRest(now) && now.agent_status.turns.done + now.agent_status.turns.failed >= turns && now;
      }, WORK_MS);
      assert.equal(task.state, state, `${task.error}\n${task.agent_status.stderr}`);
      if (state === "stopped") assert.equal(task.reason, "budget");
      return task;
    }

    function assertRefused(option, value, cause) {
      const { status, stderr } = rig.daemon.cli("task", "new", "--detach", "--repo", rig.cwd, option, value, "Work");
      assert.notEqual(status, 0);
      assert.match(stderr, cause);
    }

    before(async () => {
      makeRepository(rig.cwd, { "notes.txt": "" });
      const files = agent === OPENCODE ? { ".config/opencode/opencode.jsonc": JSON.stringify(PRICED) } : agent.lenient;
      await rig.startDaemon({ rest: `[repos.notes]\npath = "${rig.cwd}"`, files: () => files });
    });
    after(() => rig.dispose());
    afterEach((t) => {
      rig.daemon.explainFailure(t);
      if (id) towline(rig.daemon, "task", "discard", id);
      id = undefined;
    });

    test("a budget in tokens stops a turn, no call counts twice across a restart, and a new budget takes it up", async () => {
      begin("--token-budget", String(2.5 * USAGE.input), touching("a", "b", "c", "d", "e"));
      await approve();
      await request();
      await rig.daemon.crashAndRestart();
      await approve();
      // These two tell of a call only once its tools have run.
      if (agent === OPENCODE || agent === CODEX) await approve();
      const stopped = await reaches("stopped", 1);
      assert.equal(calls(stopped), 3);
      assert.ok(!existsSync(join(stopped.folder, "d")));

      send("--token-budget", "100000", scripted());
      assert.equal(calls(await reaches("ready", 2)), 4);
    });

    if (agent === CODEX || agent === GEMINI) {
      test("a budget in money is refused", () => assertRefused("--budget", "1", /reports no cost/));
    } else {
      test("a budget in money stops a turn at what is left of it, also after it was raised in mid-turn", async () => {
        begin(scripted());
        // This is one call, or two if the agent has also asked for a title.
        const unit = (await reaches("ready", 1)).cost_usd;
        assert.ok(unit > 0);

        send("--budget", String(3.2 * unit), touching("a", "b", "c", "d", "e"));
        await until("the task to be taken up", () => !isAtRest(show()));
        await until("the agent to ask", () => rig.list("approvals")[0], WORK_MS);
        send("--budget", String(5.7 * unit), touching(..."fghijklmnopqrz"));
        // A request may be withdrawn at any moment, since the task is being stopped.
        for (let asked; (asked = await request()); ) rig.daemon.cli("approve", asked.id);
        const stopped = await reaches("stopped", 2);
        const units = stopped.cost_usd / unit;
        assert.ok(5.7 <= units && units < 7.7, `it has cost ${units} units`);
        assert.ok(!existsSync(join(stopped.folder, "z")));
      });
    }

    for (const mode of MODES[agent.name]) {
      test(`in the mode ${mode}, nothing is written or run without the gate`, async () => {
        begin("--mode", mode, scripted());
        const { folder } = await reaches("ready", 1);
        const steps = [agent.write(join(folder, "a"), "x"), agent.shell("touch b")];
        const actions = [];
        for (const [index, step] of steps.entries()) {
          send(scripted(step));
          await until("the turn to end", () => {
            for (const asked of rig.list("approvals")) {
              actions.push(asked.action);
              towline(rig.daemon, "reject", asked.id);
            }
            const task = show();
            return isAtRest(task) && task.agent_status.turns.done + task.agent_status.turns.failed === index + 2;
          }, WORK_MS);
        }
        // While it plans, Gemini CLI refuses the write by itself.
        assert.deepEqual(actions, agent === GEMINI ? ["agent:execute"] : ["agent:edit", "agent:execute"]);
        assert.ok(!existsSync(join(folder, "a")) && !existsSync(join(folder, "b")));
      });
    }

    if (agent === GEMINI) {
      test("a mode in which it does not ask is refused", () => assertRefused("--mode", "autoEdit", /only in these: default, plan/));
    }

    if (agent === CLAUDE) {
      test("a subagent's tokens count against the budget", async () => {
        const input = { description: "Touch", prompt: touching("a", "b", "c"), subagent_type: "general-purpose" };
        begin("--token-budget", String(2.5 * USAGE.input), scripted({ tool: "Agent", input: { ...input, run_in_background: false } }));
        await approve();
        assert.equal(calls(await reaches("stopped", 1)), 3);
      });
    }

    if (agent === CLAUDE || agent === CODEX) {
      test("it stays in the mode plan until its plan is approved, and is not put back afterwards", async () => {
        const plan = agent === CLAUDE ? { tool: "ExitPlanMode", input: { plan: "Do it" } } : { text: "<proposed_plan>\nDo it\n</proposed_plan>" };
        begin("--mode", "plan", scripted());
        await reaches("ready", 1);
        send(scripted(plan));
        const asked = await until("the plan", () => rig.list("approvals")[0], WORK_MS);
        assert.equal(asked.action, "agent:switch_mode");
        towline(rig.daemon, "approve", asked.id);
        await reaches("ready", 2);

        // Only in the mode plan does the same answer of the model ask for an approval.
        send(scripted(agent === CLAUDE ? agent.shell("touch a") : plan));
        if (agent === CLAUDE) {
          await until("the agent to ask", () => show().state === "waiting", WORK_MS);
          assert.equal(show().agent_status.mode, "default");
          await approve();
        }
        await reaches("ready", 3);
      });
    }
  });
}
