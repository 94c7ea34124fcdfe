// Mixed work through the balancer while nodes and the database fail. A seed picks the faults' order, their victims and
// how much work comes between them; set TOWLINE_SEED to repeat that, though never the exact timing.

import assert from "node:assert/strict";
import { hash, randomInt } from "node:crypto";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";

import { Cluster } from "./support/cluster.js";
import { until } from "./support/wait.js";

const SEED = process.env.TOWLINE_SEED ?? String(randomInt(2 ** 32));

/** A client gives up on a frozen node after this long. */
const IMPATIENT = { patienceMs: 1500 };

const BACK_OFF_MS = 50;

/** A number below `limit` that depends only on the seed and on what it is for. */
const draw = (purpose, limit) => hash("sha256", `${SEED} ${purpose}`, "buffer").readUInt32BE() % limit;

/** Gives undefined for a request that a fault may have cut off. Any other failure is the test's. */
async function attempt(request) {
  try {
    const answer = await request;
    if (answer) return answer;
  } catch (error) {
    const cutOff = error.name === "TimeoutError" || (error instanceof TypeError && error.cause);
    if (!cutOff && ![502, 503].includes(error.status)) throw error;
  }
  await sleep(BACK_OFF_MS);
}

/** Repeats a request that is safe to repeat until it is answered. */
async function insist(signal, send) {
  for (;;) {
    signal.throwIfAborted();
    const answer = await attempt(send());
    if (answer) return answer;
  }
}

/** Each does one piece of work under a unique mark, and gives what was acknowledged, if anything. */
const WORK = {
  async runs({ balancer, ledger, mark }) {
    const command = `echo '${mark}' >> ${ledger.file}; sleep 0.2; echo '${mark}'`;
    const run = await attempt(balancer.post("runs", { command }, IMPATIENT));
    // One at a time, lest runs crowd out the other work.
    if (run) await attempt(balancer.text("GET", `runs/${run.id}/log?follow=true`, IMPATIENT));
    return run && { id: run.id };
  },

  async calls({ balancer, mark, signal }) {
    async function call() {
      const result = await balancer.call("ledger", { name: "append", arguments: { line: mark } }, IMPATIENT);
      // A stream that was cut off has no result, and a tool's caller is told of an outage in one.
      return result?.content[0].text.includes("the database failed") ? undefined : result;
    }
    const { content } = await insist(signal, call);
    const { items } = await insist(signal, () => balancer.get("approvals?state=pending", IMPATIENT));
    const approvals = items.filter((approval) => approval.arguments.line === mark);
    assert.equal(approvals.length, 1, `${mark} was answered: ${content[0].text}`);

    const [{ id }] = approvals;
    const status = draw(`verdict on ${mark}`, 4) === 0 ? "rejected" : "approved";
    await insist(signal, () => balancer.post(`approvals/${id}/decision`, { status }, IMPATIENT));
    const result = await insist(signal, call);
    return { id, status, ran: !result.isError };
  },

  async messages({ balancer, mark, signal }) {
    const extras = { ...IMPATIENT, headers: { "idempotency-key": mark } };
    const send = () => balancer.post("messages", { to: "dev", text: mark }, extras);
    const [first, repeat] = [await insist(signal, send), await insist(signal, send)];
    const { id } = first.items[0];
    assert.equal(repeat.items[0].id, id);
    await attempt(balancer.get(`messages/${id}?wait=1`, IMPATIENT));
    return { id };
  },
};

/** `progress` waits for more work to be acknowledged. */
const FAULTS = {
  async "a node is killed"({ cluster, victim, witness, progress }) {
    await victim.kill();
    await cluster.sees(witness, victim, "unreachable");
    await progress();
    await victim.start();
  },

  async "a node is frozen past its lease"({ cluster, victim, witness, progress }) {
    victim.freeze();
    await cluster.sees(witness, victim, "unreachable");
    await progress();
    victim.thaw();
  },

  async "PostgreSQL crashes"({ cluster }) {
    await cluster.postgres.crash();
    await cluster.postgres.start();
  },

  async "the nodes restart in turn"({ cluster, progress }) {
    for (const node of cluster.nodes) {
      await node.stop();
      await node.start();
      await progress();
    }
  },
};

test(`under faults, nothing acknowledged is lost and nothing runs twice or unapproved (seed ${SEED})`, async (t) => {
  const cluster = await Cluster.forTest(t);
  const { balancer, nodes } = cluster;
  const ledger = cluster.ledger("ledger");
  await cluster.start({
    servers: { ledger: ledger.server },
    agents: { dev: ledger.agent },
    rules: [{ on: "tool:ledger/append", then: "ask" }],
    approvals: { hold: "100ms" },
  });

  const marks = [];
  const acknowledged = { runs: [], calls: [], messages: [] };
  let working = true;
  async function work(kind, worker) {
    for (let n = 0; working; n++) {
      const mark = `<${kind}-${worker}-${n}>`;
      marks.push(mark);
      const answer = await WORK[kind]({ balancer, ledger, mark, signal: t.signal });
      if (answer) acknowledged[kind].push({ mark, ...answer });
    }
  }

  async function moreWork(kinds, amount) {
    const total = () => kinds.reduce((sum, kind) => sum + acknowledged[kind].length, 0);
    const goal = total() + amount;
    await until(`${amount} more of ${kinds}`, () => !working || total() >= goal);
  }

  async function injectFaults() {
    const kinds = Object.keys(WORK);
    const ofEachKind = (purpose) => Promise.all(kinds.map((kind) => moreWork([kind], 3 + draw(purpose + kind, 5))));
    for (const name of Object.keys(FAULTS).sort((x, y) => draw(x, 1000) - draw(y, 1000))) {
      await ofEachKind(`before ${name}`);
      if (!working) return;
      const at = draw(`victim when ${name}`, nodes.length);
      t.diagnostic(`at ${Math.round(performance.now())} ms, ${name} (victim ${at}, if it needs one)`);
      const progress = () => moreWork(kinds, 2 + draw(`while ${name}`, 3));
      await FAULTS[name]({ cluster, victim: nodes[at], witness: nodes.at(at - 1), progress });
      await cluster.mend();
    }
    await ofEachKind("at the end");
  }

  const workers = Object.keys(WORK).flatMap((kind) => [work(kind, 0), work(kind, 1)]);
  const faulting = injectFaults().finally(() => (working = false));
  try {
    await Promise.all([faulting, ...workers]);
  } finally {
    working = false;
    // A fault that is under way would otherwise start a node after the clean-up.
    await Promise.allSettled([faulting]);
  }
  const amounts = Object.entries(acknowledged).map(([kind, { length }]) => `${length} ${kind}`);
  t.diagnostic(`acknowledged ${amounts.join(", ")}, of ${marks.length} in all`);

  for (const { id, mark } of acknowledged.runs) {
    await balancer.shows(`runs/${id}`, { state: "completed", exit_code: 0 });
    assert.equal(await balancer.text("GET", `runs/${id}/output?stream=stdout`), `${mark}\n`);
    assert.equal(ledger.count(mark), 1, mark);
  }
  for (const { id, mark } of acknowledged.messages) {
    await balancer.shows(`messages/${id}`, { state: "done", reply: `You **said**: ${mark}` });
    assert.equal(ledger.count(mark), 1, mark);
  }
  assert.equal((await balancer.list("messages")).length, acknowledged.messages.length);
  for (const { id, mark, status, ran } of acknowledged.calls) {
    const approval = await balancer.shows(`approvals/${id}`, { state: status });
    const times = ledger.count(mark);
    if (ran) assert.equal(times, 1, `${mark} had a result`);
    if (status === "rejected" || approval.use === "unused") assert.equal(times, 0, JSON.stringify(approval));
  }
  assert.ok(acknowledged.calls.some(({ ran }) => ran));

  const commands = (await balancer.list("runs")).map(({ command }) => command).join("\n");
  for (const mark of marks) {
    assert.ok(ledger.count(mark) <= 1, `${mark} ran ${ledger.count(mark)} times`);
    if (mark.startsWith("<runs") && ledger.count(mark)) assert.ok(commands.includes(mark), `${mark} has no record`);
  }
  for (const node of nodes) await node.towline("audit", "verify");
});
