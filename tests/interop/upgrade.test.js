// The released binary is killed in the middle of its work, and today's takes over on the same data.

import assert from "node:assert/strict";
import { test } from "node:test";

import { Cluster } from "./support/cluster.js";
import { REVISION } from "./support/eras.js";
import { until } from "./support/wait.js";

/** @import { TestContext } from "node:test" */

const RULES = [
  { on: "tool:ledger/*", then: "ask" },
  { on: "run:*", when: 'args.command.contains("HELD")', then: "ask" },
  { on: "message:*", when: 'args.text.contains("held")', then: "ask" },
];

/**
 * @param {TestContext} t
 * @param {"SQLite" | "PostgreSQL"} database
 */
async function upgrade(t, database) {
  const released = process.env.TOWLINE_RELEASED_BIN;
  assert.ok(released, "TOWLINE_RELEASED_BIN is not set: run this with scripts/test interop");
  const cluster = await Cluster.forTest(t);
  const [node] = cluster.nodes;
  const ledger = cluster.ledger("ledger");
  const agent = { ...ledger.agent, cwd: cluster.folder };
  const config = {
    servers: { ledger: ledger.server },
    agents: { waiting: agent, asking: agent, idle: agent },
    rules: RULES,
    approvals: { hold: "100ms" },
  };
  if (database === "PostgreSQL") await cluster.postgres.start();
  node.configure(database === "PostgreSQL" ? { ...config, database: cluster.postgres.url } : config);

  /** @type {(line: string) => Promise<any>} */
  const append = (line) => node.call("ledger", { name: "append", arguments: { line } }, { key: node.ownKey("agent") });
  /** @type {(to: string, text: string) => Promise<any>} */
  const send = async (to, text) => (await node.post("messages", { to, text })).items[0];
  /** @type {(run: {id: string}) => Promise<string>} */
  const output = (run) => node.text("GET", `runs/${run.id}/output`);
  /** @type {(approval: {id: string}, more?: object) => Promise<any>} */
  const approve = ({ id }, more) => node.post(`approvals/${id}/decision`, { status: "approved", ...more });
  const pending = () => node.list("approvals?state=pending");

  await node.start(released);

  // This call is approved, and its client has not come back for it.
  await append("uncollected");
  const [uncollected] = await pending();
  await approve(uncollected);
  await append("held call");

  // This one is a task, whose result is stored.
  /** @type {(method: string, name: string, params: object) => Promise<any>} */
  async function asTask(method, name, params) {
    const _meta = {
      "io.modelcontextprotocol/protocolVersion": REVISION.modern,
      "io.modelcontextprotocol/clientCapabilities": { extensions: { "io.modelcontextprotocol/tasks": {} } },
    };
    const headers = { "mcp-protocol-version": REVISION.modern, "mcp-method": method, "mcp-name": name };
    const message = { id: 1, method, params: { ...params, _meta } };
    return (await node.mcp("ledger", message, { key: node.ownKey("agent"), headers })).result;
  }
  const { taskId } = await asTask("tools/call", "append", { name: "append", arguments: { line: "a task" } });
  const [task] = await pending();
  await approve(task);
  await node.shows(`approvals/${task.id}`, { use: "finished" });

  const long = await node.post("runs", { command: "echo before; cat", stdin: true });
  const heldRun = await node.post("runs", { command: "echo $HELD", env: { HELD: "its variable" } });
  const inTurn = await send("waiting", "Wait for it");
  const asking = await send("asking", "Fix the total");
  const heldMessage = await send("idle", "This is held");
  const before = await until("four approvals", async () => {
    const all = await pending();
    return all.length === 4 && all;
  });
  const actions = before.map(({ action }) => action).sort();
  assert.deepEqual(actions, ["agent:edit", "message:idle", "run:default", "tool:ledger/append"]);
  await until("the command's first output", async () => (await output(long)) === "before\n");
  await until("the waiting agent's prompt", () => ledger.count("Wait for it") === 1);
  const { pid } = await node.get(`runs/${long.id}`);

  await node.kill();
  await node.start();

  /** @type {(approval: any) => unknown[]} */
  const essentials = ({ id, action, caller, created_at }) => [id, action, caller, created_at];
  assert.deepEqual((await pending()).map(essentials), before.map(essentials));

  assert.deepEqual((await asTask("tasks/get", taskId, { taskId })).result.structuredContent, { lines: 1 });
  const { token } = await node.post("keys", { name: "viewer", role: "viewer" });
  const seen = await node.get(`approvals/${heldRun.approval_id}`, { key: token });
  assert.deepEqual(seen.arguments.env, { HELD: "***" });

  assert.equal((await node.shows(`runs/${long.id}`, { state: "running" })).pid, pid);
  await node.post(`runs/${long.id}/input`, { data: "after\n", eof: true });
  await node.shows(`runs/${long.id}`, { state: "completed", exit_code: 0 });
  assert.equal(await output(long), "before\nafter\n");

  await node.shows("agents/waiting", { state: "working" });
  await node.post("agents/waiting/interrupt");
  await until("the interrupted turn to end", async () => (await node.get(`messages/${inTurn.id}`)).finished_at);

  for (const approval of before) await approve(approval);
  await node.shows(`runs/${heldRun.id}`, { state: "completed", exit_code: 0 });
  assert.equal(await output(heldRun), "its variable\n");
  assert.match((await node.shows(`messages/${asking.id}`, { state: "done" })).reply, /That is done\.$/);
  assert.match((await node.shows(`messages/${heldMessage.id}`, { state: "done" })).reply, /This is held$/);
  for (const line of ["held call", "uncollected"]) {
    await until(`the result for "${line}"`, async () => (await append(line)).structuredContent?.lines);
  }

  // Nothing was done twice, and no agent was started again.
  const once = ["uncollected", "held call", "Wait for it", "Fix the total", "This is held"];
  assert.deepEqual(once.map(ledger.count), [1, 1, 1, 1, 1]);
  assert.equal(ledger.count('"session/new","params"'), 3);
  assert.deepEqual(await pending(), []);
  await node.towline("audit", "verify");
}

test("the released build's command, agents and approvals are picked up, on SQLite", (t) => upgrade(t, "SQLite"));

test("the released build's command, agents and approvals are picked up, on PostgreSQL", (t) =>
  upgrade(t, "PostgreSQL"));
