// Three nodes on PostgreSQL, behind nginx, are one Towline: also while one of them, or the database, is away.

import assert from "node:assert/strict";
import { once } from "node:events";
import { appendFileSync, mkdirSync, readdirSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import * as net from "node:net";
import { join } from "node:path";
import { json } from "node:stream/consumers";
import { after, afterEach, before, beforeEach, describe, test } from "node:test";

import { ANSWERS, connect } from "./support/clients.js";
import { Cluster } from "./support/cluster.js";
import { faults, runSuite, scoredScenarios } from "./support/conformance.js";
import { EVERYTHING, FIXTURE, REVISION } from "./support/eras.js";
import { isRunning } from "./support/processes.js";
import { serveRemote } from "./support/remote.js";
import { until } from "./support/wait.js";

const OUTAGE_MS = 4000;

/** Well below the lease, so that an answer within it has not waited for an owner. */
const AT_ONCE = { patienceMs: 1500 };

const append = (line) => ({ name: "append", arguments: { line } });

const output = (door, run) => door.text("GET", `runs/${run.id}/output?stream=stdout`);

/** Starts a run that prints "first", then repeats its input. */
async function startEcho(node) {
  const { id } = await node.post("runs", { command: "echo first; exec cat", stdin: true });
  await until("the run's first line", async () => (await output(node, { id })) === "first\n");
  return until("the run's pid", async () => {
    const run = await node.get(`runs/${id}`);
    return run.pid && run;
  });
}

/** Waits until the database has a run's first line. No route tells, since a live owner is always asked instead. */
async function firstLineCopied({ postgres }, { id }) {
  const sql = `SELECT 1 FROM run_logs WHERE run_id = '${id}' AND position('first'::bytea IN data) > 0`;
  await until("the output to be copied", () => postgres.query(sql));
}

/** Gives the messages of a WebSocket as they come. */
async function listen(t, door, path, key, protocols = []) {
  const socket = new WebSocket(`ws://${door.host}${path}`, [...protocols, `bearer.${key}`]);
  t.after(() => socket.close());
  const heard = { socket, messages: [], closedWith: undefined };
  socket.onmessage = ({ data }) => heard.messages.push(JSON.parse(data));
  socket.onclose = ({ code }) => (heard.closedWith = code);
  await until(`${path} to open`, () => {
    assert.equal(heard.closedWith, undefined, `${path} was closed at ${door.host}`);
    return socket.readyState === WebSocket.OPEN;
  });
  return heard;
}

/** Opens a legacy session, and gives a function that calls a tool in it through any door. */
async function openSession(door, server) {
  const params = { protocolVersion: REVISION.legacy, capabilities: {}, clientInfo: { name: "test", version: "1" } };
  const opened = await door.mcp(server, { id: 0, method: "initialize", params });
  const headers = { "mcp-session-id": opened.headers.get("mcp-session-id"), "mcp-protocol-version": REVISION.legacy };
  await door.mcp(server, { method: "notifications/initialized" }, { headers });
  let id = 0;
  const call = async (through, params) =>
    (await through.mcp(server, { id: ++id, method: "tools/call", params }, { headers })).result;
  return { headers, call };
}

describe("three nodes", () => {
  const hooks = [];
  const notifications = [];
  let cluster, nodes, a, b, c, balancer, ledger, prompts, plan;

  before(async () => {
    cluster = await Cluster.create();
    ({ nodes, balancer } = cluster);
    [a, b, c] = nodes;
    [ledger, prompts] = [cluster.ledger("ledger"), cluster.ledger("prompts")];

    const plans = join(cluster.folder, "PRPs");
    plan = join(plans, "PRP-001-menu.md");
    mkdirSync(plans);
    writeFileSync(plan, "# PRP-001: Menu\n\n> Serve the menu.\n\n## progress\n");

    const webhook = createServer(async (request, response) => {
      notifications.push({ id: request.headers["webhook-id"], body: await json(request) });
      response.end();
    }).listen(0, "127.0.0.1");
    hooks.push(() => webhook.close());
    await once(webhook, "listening");

    await cluster.start({
      cluster: { outage: `${OUTAGE_MS}ms` },
      servers: {
        ledger: ledger.server,
        everything: EVERYTHING.legacy,
        legacy: FIXTURE.legacy,
        // The suite listens with one request and causes a change with another, so both must reach one server.
        modern: await serveRemote({ after: (hook) => hooks.push(hook) }, "modern"),
      },
      agents: { dev: prompts.agent },
      rules: [
        { on: "tool:ledger/append", when: 'args.line.startsWith("held")', then: "ask" },
        { on: "message:dev", when: 'args.text.startsWith("held")', then: "ask" },
      ],
      approvals: { hold: "200ms" },
      notify: [{ url: `http://127.0.0.1:${webhook.address().port}/`, secret: "a secret for the tests" }],
      prps: { dirs: [plans], routes: [{ signals: ["bb"], to: "human" }] },
    });
  });
  beforeEach(() => cluster.mend());
  afterEach((t) => cluster.explainFailure(t));
  after(async () => {
    await cluster.dispose();
    for (const hook of hooks) await hook();
  });

  const agentStarts = () => prompts.count('"method":"initialize"');

  /** Has a call held, and gives its approval. */
  async function hold(node, line) {
    const { isError, content } = await node.call("ledger", append(line));
    assert.ok(isError && /\bpending\b/.test(content[0].text), content[0].text);
    return (await node.list("approvals?state=pending")).find(({ id }) => content[0].text.includes(id));
  }

  /** Sends the agent a message, and waits until it is in that state. */
  async function send(door, text, state) {
    const { items } = await door.post("messages", { to: "dev", text });
    return door.shows(`messages/${items[0].id}`, { state });
  }

  /** The one node that has the agent's process, followed by the others. */
  async function agentsOwnerFirst(door) {
    const { pid } = await door.get("agents/dev");
    const owners = nodes.filter((node) => node.processes.includes(pid));
    assert.equal(owners.length, 1);
    return [...owners, ...nodes.filter((node) => node !== owners[0])];
  }

  test("each lists all as up, and the balancer takes them in turn", async () => {
    const expected = nodes.map(({ id, url }) => `${id} ${url} up`).sort();
    for (const node of nodes) {
      const { items } = JSON.parse(await node.towline("node", "list", "--json"));
      assert.deepEqual(items.map(({ id, url, state }) => `${id} ${url} ${state}`).sort(), expected);
    }
    const reached = [];
    for (const { adminKey } of nodes) reached.push((await balancer.get("status", { key: adminKey })).node);
    assert.deepEqual(reached.sort(), nodes.map(({ id }) => id).sort());
  });

  test("a call is held on one node, decided on a second and used on a third, once", async () => {
    const { id } = await hold(a, "held once");
    await b.towline("approve", id);
    assert.equal(ledger.count("held once"), 0);

    const result = await c.call("ledger", append("held once"));
    assert.ok(result.structuredContent, JSON.stringify(result));
    for (const node of nodes) await node.shows(`approvals/${id}`, { state: "approved", use: "finished" });

    assert.equal(ledger.count("held once"), 1);
  });

  test("a call that is repeated on another node right after its result is a new request", async () => {
    let { id } = await hold(a, "held again");
    for (let round = 1; round <= 10; round++) {
      await a.post(`approvals/${id}/decision`, { status: "approved" });
      assert.ok((await b.call("ledger", append("held again"))).structuredContent);
      ({ id } = await hold(c, "held again"));
      assert.equal(ledger.count("held again"), round);
    }
    await a.post(`approvals/${id}/decision`, { status: "rejected" });
  });

  test("an approved call that is repeated on every node at once runs once", async () => {
    const { id } = await hold(b, "held in a race");
    await c.post(`approvals/${id}/decision`, { status: "approved" });
    await Promise.all(nodes.map((node) => node.call("ledger", append("held in a race"))));
    await a.shows(`approvals/${id}`, { use: "finished" });
    assert.equal(ledger.count("held in a race"), 1);
  });

  test("a run is started, followed and cancelled through different nodes", async (t) => {
    const run = await startEcho(a);
    assert.ok(a.processes.includes(run.pid));
    const log = await b.request("GET", `runs/${run.id}/log?follow=true`);
    assert.equal(log.status, 200);
    const followers = [];
    for (const door of [c, balancer]) {
      const { socket, messages } = await listen(t, door, "/ws/mcp", a.adminKey);
      socket.send(JSON.stringify({ jsonrpc: "2.0", method: "attach", params: { runId: run.id } }));
      followers.push(messages);
    }
    const printed = (messages) => messages.map(({ params }) => params.content ?? "").join("");

    await b.post(`runs/${run.id}/input`, { data: "second\n" });
    await until("the live output", () => followers.every((messages) => printed(messages) === "first\nsecond\n"));
    assert.equal((await c.post(`runs/${run.id}/cancel`)).state, "cancelled");
    assert.ok(!isRunning(run.pid));

    await until("the last status", () => followers.every((messages) => messages.at(-1).params.status === "CANCELLED"));
    const lines = (await log.text()).trim().split("\n").map(JSON.parse);
    const stdout = lines.filter(({ stream }) => stream === "stdout").map(({ base64 }) => atob(base64));
    assert.equal(stdout.join(""), "first\nsecond\n");
    assert.equal(lines.at(-1).run.state, "cancelled");
  });

  test("a hop carries the caller, who can't steer another's run", async () => {
    const { token: key } = await b.post("keys", { name: "stranger", scopes: ["run"] });
    const [own, other] = [await a.post("runs", { command: "sleep 100" }, { key }), await startEcho(a)];
    const refusal = await a.status("POST", `runs/${other.id}/cancel`, { key });
    assert.ok([403, 404].includes(refusal), String(refusal));
    assert.equal(await b.status("POST", `runs/${other.id}/cancel`, { key }), refusal);
    assert.equal((await b.post(`runs/${own.id}/cancel`, undefined, { key })).state, "cancelled");
    assert.equal((await b.post(`runs/${other.id}/cancel`)).state, "cancelled");
  });

  test("a forged hop is refused", async () => {
    const headers = { "x-towline-hop": "forged" };
    for (const door of [a, b]) {
      for (const path of ["/node/v1", "/mcp/ledger"]) {
        for (const key of ["", a.adminKey]) {
          assert.equal(await door.status("POST", path, { key, headers, body: {} }), 401, path);
        }
      }
    }
  });

  test("a session that one node opened is used and closed through the others", async () => {
    const { call, headers } = await openSession(a, "ledger");
    for (const node of [b, c, a]) assert.ok((await call(node, append("in a session"))).structuredContent);
    assert.equal(ledger.count("in a session"), 3);

    await b.text("DELETE", "/mcp/ledger", { headers });
    for (const node of nodes) await assert.rejects(call(node, append("too late")), { status: 404 });
  });

  test("a client's name and workspace reach the node that has its session", async () => {
    const { call, headers } = await openSession(a, "ledger");
    headers["x-towline-workspace"] = "/srv/galley";
    const { content } = await call(b, append("held for a client"));
    const approval = (await c.list("approvals?state=pending")).find(({ id }) => content[0].text.includes(id));
    assert.equal(approval.client, "test");
    assert.match(approval.grant[0], /in \/srv\/galley/);

    // The key that made the call can't decide it.
    const { token } = await c.post("keys", { name: "purser", role: "approver" });
    await c.post(`approvals/${approval.id}/decision`, { status: "rejected" }, { key: token });
  });

  test("a legacy client answers a server's question through the balancer", async (t) => {
    const { call } = await connect(t, "legacy", { url: `${balancer.url}/mcp/everything`, key: a.adminKey });
    assert.match(await call("trigger-elicitation-request"), /- Name: Ishmael/);
  });

  test("a retry with a requestState reaches the node where its call is parked", async () => {
    const params = { name: "trigger-elicitation-request", arguments: {} };
    const { requestState, inputRequests } = await a.call("everything", params);
    const inputResponses = Object.fromEntries(Object.keys(inputRequests).map((name) => [name, ANSWERS.elicitation]));
    const { content } = await b.call("everything", { ...params, requestState, inputResponses });
    assert.match(JSON.stringify(content), /- Name: Ishmael/);
  });

  for (const [era, revision] of Object.entries(REVISION)) {
    test(`the conformance suite of ${revision} passes through the balancer, with no warning`, async (t) => {
      const { checks, error } = await runSuite(t, `${balancer.url}/mcp/${era}`, revision);
      assert.ok(checks.size > 0, `the suite did not run: ${error}`);
      const found = scoredScenarios(revision).flatMap((name) => faults(checks.get(name)).map((f) => `${name}: ${f}`));
      assert.deepEqual(found, []);
      assert.ifError(error);
    });
  }

  test("a new key works everywhere at once, and a revoked one stops everywhere within 2 s", async (t) => {
    const { token: key } = await a.post("keys", { name: "passing", role: "viewer" });
    const statuses = () => Promise.all(nodes.map((node) => node.status("GET", "runs", { key })));
    assert.deepEqual(await statuses(), [200, 200, 200]);
    const streams = await Promise.all(nodes.map((node) => listen(t, node, "/api/v1/events", key)));

    await b.text("DELETE", "keys/passing");
    const revokedAt = performance.now();
    await until("the key to be refused", async () => (await statuses()).every((status) => status === 401));
    await until("the key's streams to close", () => streams.every(({ closedWith }) => closedWith === 1008));
    assert.ok(performance.now() - revokedAt < 2000, `it took ${performance.now() - revokedAt} ms`);
  });

  test("events arrive in the same order on every node, and a cursor resumes on any", async (t) => {
    const streams = await Promise.all(nodes.map((node) => listen(t, node, "/api/v1/events", a.adminKey)));
    const runs = await Promise.all([...nodes, ...nodes, ...nodes].map((node) => node.post("runs", { command: ":" })));
    const ours = ({ event, data }) => event === "run-status" && runs.some(({ id }) => id === data.id);
    const ended = ({ messages }) => messages.filter(ours).filter(({ data }) => data.state === "completed");
    await until("every run's end on every node", () => streams.every((each) => ended(each).length === runs.length));

    const [events, ...others] = streams.map(({ messages }) => messages.filter(ours));
    for (const other of others) assert.deepEqual(other, events);

    const { messages } = await listen(t, b, `/api/v1/events?after=${events[0].cursor}`, a.adminKey);
    await until("the replay", () => messages.filter(ours).length >= events.length - 1);
    assert.deepEqual(messages.filter(ours), events.slice(1));
  });

  test("a signal in a plan that every node watches makes one approval", async () => {
    const questions = async () => (await a.list("approvals")).filter(({ action }) => action === "signal:bb");
    // Each node has dealt with the first line by the time that it shows the second.
    for (const [at, text] of ["Which database?", "Which language?"].entries()) {
      appendFileSync(plan, `[bb] ${text} | developer | 2026-01-02T11:00:00Z\n`);
      for (const node of nodes) {
        await until("the signal to be seen", async () => (await node.get("prps/PRP-001")).signals.length > at);
      }
      await until("the question", async () => JSON.stringify(await questions()).includes(text));
    }
    assert.equal((await questions()).length, 2);
  });

  test("a pending approval is sent to a webhook, under one id", async () => {
    const { id } = await hold(c, "held for a webhook");
    const ours = () => notifications.filter(({ body }) => body.data.id === id);
    const { body } = await until("the notification", () => ours()[0]);
    assert.equal(body.type, "approval.pending");
    assert.ok(body.data.url.startsWith(balancer.url), body.data.url);
    await until("the outbox to be empty", async () => (await a.list("notifications")).length === 0);
    assert.ok(ours()[0].id);
    assert.equal(new Set(ours().map(({ id }) => id)).size, 1);
  });

  test("an agent in every config runs on one node, and is told and steered through any", async () => {
    const messages = await Promise.all(nodes.map((node) => send(node, `Hello from ${node.host}.`, "done")));
    for (const { text, reply } of messages) {
      assert.equal(reply, `You **said**: ${text}`);
      assert.equal(prompts.count(text), 1);
    }
    assert.equal(agentStarts(), 1);

    const [owner, second, third] = await agentsOwnerFirst(a);
    assert.equal((await second.post("agents/dev/pause")).state, "paused");
    await third.shows("agents/dev", { state: "paused" });
    await third.post("agents/dev/resume");
    const { id } = await send(second, "Wait to be interrupted.", "delivered");
    await third.post("agents/dev/interrupt");
    await owner.shows(`messages/${id}`, { state: "dead" });
    assert.match(await second.text("GET", "agents/dev/transcript"), /Wait to be interrupted/);

    await second.post("agents/dev/stop");
    await third.shows("agents/dev", { state: "offline" });
    await third.post("agents/dev/start");
    await second.shows("agents/dev", { state: "idle" });
    assert.equal((await agentsOwnerFirst(second))[0], owner);
  });

  test("an agent moves only when its node is retired, and its turn becomes a dead letter", async () => {
    const turn = await send(a, "Wait for the end.", "delivered");
    await until("the prompt to arrive", () => prompts.count(turn.text));
    const [owner, heir, third] = await agentsOwnerFirst(a);
    const starts = agentStarts();
    await owner.powerOff();

    const { items } = await third.post("messages", { to: "dev", text: "Are you back?" });
    await cluster.sees(heir, owner, "unreachable");
    for (const node of [heir, third]) await node.shows("agents/dev", { unreachable: true });
    assert.equal(await third.status("POST", "agents/dev/interrupt", AT_ONCE), 503);
    assert.equal((await heir.get(`messages/${turn.id}`)).state, "delivered");
    assert.equal((await heir.get(`messages/${items[0].id}`)).state, "queued");
    assert.equal(agentStarts(), starts);

    await heir.post(`nodes/${owner.id}/retire`);
    await third.shows(`messages/${turn.id}`, { state: "dead" });
    await third.shows(`messages/${items[0].id}`, { state: "done" });
    await owner.start();
    await send(owner, "Where are you?", "done");
    assert.equal((await agentsOwnerFirst(owner))[0], heir);
    assert.equal(agentStarts(), starts + 1);
    assert.equal(prompts.count(turn.text), 1);
  });

  test("a message that waits for an idle agent is delivered where the agent moves", async () => {
    await send(a, "Be idle.", "done");
    const [owner, heir] = await agentsOwnerFirst(a);
    await owner.powerOff();
    const { id } = await send(heir, "Take this along.", "queued");
    await cluster.sees(heir, owner, "unreachable");
    await heir.post(`nodes/${owner.id}/retire`);
    await heir.shows(`messages/${id}`, { state: "done" });
    assert.equal(prompts.count("Take this along."), 1);
  });

  test("a held message goes on once approved, though the node that took it is away", async () => {
    await send(a, "Be there.", "done");
    const [owner, taker] = await agentsOwnerFirst(a);
    const { id, approval_id } = await send(taker, "held words", "held");
    await taker.stop();
    await owner.post(`approvals/${approval_id}/decision`, { status: "approved" });
    await owner.shows(`messages/${id}`, { state: "done" });
    assert.equal(prompts.count("held words"), 1);
  });

  test("a killed node's run is unreachable and served from the copy, until the node picks it up", async () => {
    const run = await startEcho(b);
    const session = await openSession(b, "ledger");
    await firstLineCopied(cluster, run);
    await b.kill();

    for (const node of [a, c]) await node.shows(`runs/${run.id}`, { state: "running", unreachable: true });
    for (const door of [a, c, balancer]) {
      assert.equal(await output(door, run), "first\n");
      assert.equal(await door.status("POST", `runs/${run.id}/cancel`, AT_ONCE), 503);
    }
    await assert.rejects(session.call(a, append("too late")), { status: 404 });
    assert.ok(isRunning(run.pid));

    await b.start();
    await until("the run to be in reach", async () => !(await a.get(`runs/${run.id}`)).unreachable);
    await a.post(`runs/${run.id}/input`, { data: "second\n", eof: true });
    await c.shows(`runs/${run.id}`, { state: "completed", exit_code: 0 });
    assert.equal(await output(c, run), "first\nsecond\n");
  });

  test("a retired node's run is lost, keeps its output, and is not started again", async () => {
    const run = await startEcho(c);
    await firstLineCopied(cluster, run);
    assert.notEqual((await a.cli("node", "retire", c.id)).status, 0, "a node that is up was retired");
    await c.powerOff();
    await cluster.sees(a, c, "unreachable");

    await a.towline("node", "retire", c.id);
    await cluster.sees(b, c, "retired");
    await b.shows(`runs/${run.id}`, { state: "failed", reason: "lost" });
    assert.equal(await output(b, run), "first\n");

    await c.start();
    await cluster.sees(a, c, "up");
    assert.ok(readdirSync(c.data).some((name) => name.startsWith("runs-retired-")));
    for (const node of nodes) {
      await node.shows(`runs/${run.id}`, { state: "failed", reason: "lost" });
      assert.equal(await output(node, run), "first\n");
    }
  });

  test("a node that was retired while frozen ends its runs and exits when it wakes", async () => {
    const run = await startEcho(b);
    await firstLineCopied(cluster, run);
    b.freeze();
    await cluster.sees(c, b, "unreachable");
    assert.equal(await c.status("POST", `runs/${run.id}/cancel`, AT_ONCE), 503);
    await c.towline("node", "retire", b.id);
    await a.shows(`runs/${run.id}`, { state: "failed", reason: "lost" });
    assert.ok(isRunning(run.pid));

    b.thaw();
    await until("the retired node to exit", () => !b.program.running);
    await until("its processes to end", () => b.processes.length === 0);
    await cluster.sees(a, b, "retired");
    await a.shows(`runs/${run.id}`, { state: "failed", reason: "lost" });
  });

  test("without the database, allowed calls go on for a time, records fail, and all recovers", async (t) => {
    const run = await startEcho(a);
    const session = await openSession(a, "ledger");
    await Promise.all(nodes.map((node) => node.call("ledger", append("to start each server"))));
    const stream = await listen(t, b, "/api/v1/events", a.adminKey);
    await cluster.postgres.crash();

    for (const node of nodes) assert.ok((await node.call("ledger", append("in the dark"))).structuredContent);
    assert.ok((await session.call(b, append("in the dark"))).structuredContent);
    const command = `echo unrecorded >> ${ledger.file}`;
    const refusals = await Promise.all(nodes.map((node) => node.status("POST", "runs", { body: { command } })));
    assert.deepEqual(refusals, [503, 503, 503]);

    for (const node of nodes) {
      await until("keys to be refused", async () => (await node.status("GET", "servers")) === 503);
      await assert.rejects(node.call("ledger", append("untrusted")), { status: 503 });
      assert.equal(await node.status("GET", "/readyz", { key: "" }), 503);
    }
    await until("the key's stream to close", () => stream.closedWith);
    assert.ok(isRunning(run.pid));

    await cluster.postgres.start();
    for (const node of nodes) {
      await until("readiness", async () => (await node.status("GET", "/readyz", { key: "" })) === 200);
      const { id } = await node.post("runs", { command: ":" });
      await node.shows(`runs/${id}`, { state: "completed" });
    }
    await until("the run to be in reach", async () => !(await c.get(`runs/${run.id}`)).unreachable);
    await c.post(`runs/${run.id}/input`, { data: "second\n", eof: true });
    await b.shows(`runs/${run.id}`, { state: "completed", exit_code: 0 });
    assert.deepEqual(["in the dark", "unrecorded", "untrusted"].map(ledger.count), [4, 0, 0]);
    await c.towline("audit", "verify");
  });
});

test("a node that stays away is retired after retire_after", async (t) => {
  const cluster = await Cluster.forTest(t);
  await cluster.start({ cluster: { retire_after: "1s" } });
  const [a, b, c] = cluster.nodes;
  const run = await startEcho(c);
  await c.powerOff();

  await cluster.sees(a, c, "retired");
  await b.shows(`runs/${run.id}`, { state: "failed", reason: "lost" });
  for (const node of [a, b]) await cluster.sees(node, node, "up");
});

test("db copy keeps keys, runs, activity and the audit chain, and refuses a database that is not empty", async (t) => {
  const { postgres, nodes } = await Cluster.forTest(t);
  const [a, b] = nodes;
  a.configure({});
  await Promise.all([a.start(), postgres.start()]);
  const { token: key } = await a.post("keys", { name: "kept", role: "viewer" });
  const { token: revoked } = await a.post("keys", { name: "revoked", role: "viewer" });
  await a.text("DELETE", "keys/revoked");
  const { id } = await a.post("runs", { command: "echo ended" });
  const ended = await a.shows(`runs/${id}`, { state: "completed" });
  const live = await startEcho(a);
  const audit = await a.list("audit");
  await a.stop();

  await a.towline("db", "copy", postgres.url);
  const again = await a.cli("db", "copy", postgres.url);
  assert.notEqual(again.status, 0);
  assert.match(again.stderr, /empty/);

  for (const node of [a, b]) {
    node.configure({ database: postgres.url });
    await node.start();
  }
  assert.deepEqual(await b.get(`runs/${id}`, { key }), ended);
  assert.equal(await b.status("GET", "runs", { key: revoked }), 401);
  assert.equal(await output(b, ended), "ended\n");
  await b.post(`runs/${live.id}/input`, { data: "second\n", eof: true });
  await b.shows(`runs/${live.id}`, { state: "completed", exit_code: 0 });
  assert.equal(await output(b, live), "first\nsecond\n");

  const copied = (await b.list("audit")).filter(({ seq }) => audit.some((entry) => entry.seq === seq));
  assert.deepEqual(copied, audit);
  await b.towline("audit", "verify");

  // One record was in a batch at the copy, and the other was stored with its live run.
  for (const node of [a, b]) {
    const records = (await node.list("activity")).map(({ seq, run_id, outcome }) => [seq, run_id, outcome]);
    assert.deepEqual(records, [
      [2, live.id, "ok"],
      [1, id, "ok"],
    ]);
  }
});

test("a commit whose answer never comes is acknowledged once it is found, and later writes go on", async (t) => {
  const cluster = await Cluster.forTest(t);
  const [node] = cluster.nodes;
  const sockets = [];
  let swallows = false;
  const proxy = net.createServer((client) => {
    const server = net.connect(Number(new URL(cluster.postgres.url).port), "127.0.0.1");
    for (const socket of [client, server]) sockets.push(socket.on("error", () => socket.destroy()));
    client.pipe(server).pipe(client);
    client.on("data", (bytes) => {
      if (!swallows || !bytes.includes("COMMIT")) return;
      swallows = false;
      server.unpipe(client);
    });
  });
  t.after(() => [proxy.close(), sockets.map((socket) => socket.destroy())]);
  await once(proxy.listen(0, "127.0.0.1"), "listening");
  await cluster.postgres.start();
  node.configure({ database: `postgres://towline@127.0.0.1:${proxy.address().port}/postgres` });
  await node.start();

  swallows = true;
  for (const name of ["first", "second"]) await node.post("keys", { name, role: "viewer" });
  assert.equal(swallows, false);
  assert.deepEqual(
    (await node.list("keys")).map(({ name }) => name),
    ["admin", "agent", "first", "second"],
  );
});
