// One sign-in for several nodes, at an issuer that revokes it if a refresh token is ever used twice.

import assert from "node:assert/strict";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";

import { connect } from "./support/clients.js";
import { Cluster } from "./support/cluster.js";
import { login, signIn } from "./support/login.js";
import { serveProtected } from "./support/protected.js";
import { until } from "./support/wait.js";

const TOOL = "test_simple_text";
const SECRET_KEY = "the secret key that all of these nodes share";
/** Each client rests this long between calls, so that they leave the issuer some of the processor. */
const PACE_MS = 200;

async function twoNodes(t, settings) {
  const cluster = await Cluster.forTest(t);
  cluster.nodes.pop();
  await cluster.start(settings);
  return cluster;
}

test("20 clients on two nodes keep working through restarts and crashes, after one sign-in", async (t) => {
  const remote = await serveProtected(t, "legacy", { accessSeconds: 3, refreshSeconds: 15 });
  const { issuer } = remote;
  const cluster = await twoNodes(t, { secret_key: SECRET_KEY, servers: { docs: { url: remote.url } } });
  const { nodes } = cluster;
  // It begins on one node, and the browser comes back through the balancer.
  await signIn({ TOWLINE_DATA_DIR: nodes[0].data }, "docs");

  /** This is odd while a node is away, so a call during which it stays even has no excuse. */
  const generation = new Map(nodes.map((node) => [node, 0]));
  const turn = (node) => generation.set(node, generation.get(node) + 1);
  const failures = [];
  const clients = [];
  let isOver = false;
  t.after(() => (isOver = true));
  for (let at = 0; at < 20; at++) {
    const node = nodes[at % 2];
    const { call } = await connect(t, "modern", { url: `${node.url}/mcp/docs`, key: cluster.agentKey });
    const client = { calls: 0 };
    const work = async () => {
      while (!isOver) {
        const before = generation.get(node);
        try {
          await call(TOOL);
          client.calls++;
        } catch (error) {
          if (before % 2 === 0 && before === generation.get(node)) failures.push(String(error));
        }
        await sleep(PACE_MS);
      }
    };
    client.done = work();
    clients.push(client);
  }
  const allGoOn = async () => {
    const { refreshes } = issuer;
    await until("two more renewals", () => issuer.refreshes >= refreshes + 2);
    const calls = clients.map((client) => client.calls);
    await until("a call by every client", () => clients.every((client, at) => client.calls > calls[at]));
  };
  /** Gives the node that is renewing. */
  const holdRenewal = async () => {
    issuer.holds = true;
    await until("a renewal to begin", () => issuer.held.length > 0);
    const rows = await cluster.postgres.query("SELECT body FROM sign_ins");
    return nodes.find(({ id }) => rows.includes(id));
  };
  await allGoOn();

  // A node that is stopped in the middle of a renewal stores the new token first.
  let node = await holdRenewal();
  turn(node);
  const stopping = node.stop();
  await until("the node to drain", async () => (await node.status("GET", "/readyz").catch(() => 0)) !== 200);
  issuer.release();
  await stopping;
  await node.start();
  turn(node);
  await allGoOn();

  // A node that is killed as the renewer is waited for until its lease ends, and then the other takes over.
  node = await holdRenewal();
  turn(node);
  await node.kill();
  await until("the other node to take over", () => issuer.held.length === 2);
  issuer.release();
  await node.start();
  turn(node);
  await allGoOn();

  // Nothing is only in memory.
  await holdRenewal();
  nodes.forEach(turn);
  await Promise.all(nodes.map((each) => each.kill()));
  await Promise.all(nodes.map((each) => each.start()));
  issuer.release();
  nodes.forEach(turn);
  await allGoOn();

  isOver = true;
  await Promise.all(clients.map(({ done }) => done));
  assert.deepEqual({ failures, errors: issuer.errors, logins: issuer.logins }, { failures: [], errors: [], logins: 1 });
  t.diagnostic(`${clients.reduce((sum, { calls }) => sum + calls, 0)} calls, ${issuer.refreshes} renewals`);

  await nodes[0].towline("logout", "docs");
  await until("the other node to sign out", async () => !(await nodes[1].get("servers/docs")).signed_in);
});

test("nodes with no secret_key say so, and one with another key spoils nothing", async (t) => {
  const remote = await serveProtected(t, "legacy");
  const servers = { docs: { url: remote.url } };
  const cluster = await twoNodes(t, { servers });
  const [first, second] = cluster.nodes;
  const refused = await login({ TOWLINE_DATA_DIR: first.data }, "docs");
  assert.match(refused.stderr, /need the same secret_key in their config/);

  const setKey = (node, secret_key) => {
    node.configure({ database: cluster.postgres.url, cluster: { lease: "2s" }, servers, secret_key });
    return node.towline("reload");
  };
  await setKey(first, SECRET_KEY);
  await setKey(second, SECRET_KEY.toUpperCase());
  await signIn({ TOWLINE_DATA_DIR: first.data }, "docs");
  assert.match((await second.cli("call", "docs", TOOL)).stderr, /another key; give every node the secret_key/);
  await first.towline("call", "docs", TOOL);
  await setKey(second, SECRET_KEY);
  await second.towline("call", "docs", TOOL);
});
