// What only a PostgreSQL database can meet: text that it refuses, a copy of a node's data folder, and its own clock.

import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { cpSync, mkdirSync, renameSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";

import { Cluster } from "./support/cluster.js";
import { REVISION } from "./support/eras.js";
import { until } from "./support/wait.js";

/** @import { TestContext } from "node:test" */

/**
 * A database, and nodes that are configured for it. Only the first has been started.
 * @param {TestContext} t
 * @param {(cluster: Cluster) => object} [settings]
 */
async function oneNode(t, settings = () => ({})) {
  const cluster = await Cluster.forTest(t);
  await cluster.postgres.start();
  const config = { database: cluster.postgres.url, cluster: { lease: "2s" }, ...settings(cluster) };
  for (const node of cluster.nodes) node.configure(config);
  await cluster.nodes[0].start();
  return cluster;
}

/** @type {(from: string, to: string) => void} A socket can't be copied. */
const copyFolder = (from, to) => cpSync(from, to, { recursive: true, filter: (path) => !statSync(path).isSocket() });

test("a denied call to a tool whose name holds NUL is audited, and so are later denials", async (t) => {
  const rules = [{ on: "tool:*", then: "deny" }];
  const { nodes } = await oneNode(t, (cluster) => ({ servers: { s: cluster.ledger("ledger").server }, rules }));
  const [node] = nodes;
  const key = node.ownKey("agent");
  const hello = { protocolVersion: REVISION.legacy, capabilities: {}, clientInfo: { name: "test", version: "1" } };
  const { headers } = await node.mcp("s", { id: 0, method: "initialize", params: hello }, { key });
  const session = { key, headers: { "mcp-session-id": String(headers.get("mcp-session-id")) } };
  for (const name of ["a\0b", "later"]) {
    assert.ok((await node.mcp("s", { id: 1, method: "tools/call", params: { name } }, session)).result.isError);
    await until(`the denial of ${JSON.stringify(name)}`, async () =>
      (await node.list("audit")).some(({ subject }) => subject === `tool:s/${name}`),
    );
  }
  await node.towline("audit", "verify");
  assert.deepEqual(await node.list("messages?agent=a%00b"), []);
});

test("a database whose encoding lacks some characters is refused at the start", async (t) => {
  const { postgres, nodes } = await Cluster.forTest(t);
  await postgres.start();
  await postgres.query("CREATE DATABASE latin ENCODING 'LATIN1' TEMPLATE template0");
  nodes[0].configure({ database: postgres.url.replace(/postgres$/, "latin") });
  const { status, stderr } = await nodes[0].cli("serve");
  assert.equal(status, 1);
  assert.match(stderr, /the encoding LATIN1, which can't store all text/);
});

test("a plan whose path is too long for an index is reported, and holds up no other", async (t) => {
  let plans = "";
  const { nodes } = await oneNode(t, ({ folder }) => {
    plans = join(folder, "plans");
    // Random names can't be compressed.
    const deep = join(plans, ...Array.from({ length: 14 }, () => randomBytes(180).toString("base64url")));
    mkdirSync(deep, { recursive: true });
    writeFileSync(join(deep, "deep.md"), "# PRP-001: Deep\n");
    return { prps: { dirs: [plans], routes: [{ signals: ["bb"], to: "human" }] } };
  });
  writeFileSync(join(plans, "near.md"), "# PRP-002: Near\n\n## progress\n[bb] Which database?\n");
  await until("the question", async () => (await nodes[0].list("approvals")).length === 1);
  assert.match((await nodes[0].get("status")).warnings.join("\n"), /deep\.md is left out, since its path/);
});

test("health tells of a database that can't be written, until it can again", async (t) => {
  const { postgres, nodes } = await oneNode(t);
  const [node] = nodes;
  await postgres.query(`CREATE FUNCTION no_space() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE disk_full; END $$;
    CREATE TRIGGER no_space BEFORE UPDATE ON counter EXECUTE FUNCTION no_space()`);
  await assert.rejects(node.post("keys", { name: "new", role: "viewer" }), /503.*disk is full/);
  await node.shows("/health", { status: "degraded" });
  await postgres.query("DROP TRIGGER no_space ON counter");
  await node.shows("/health", { status: "ok" });
});

test("a copy of a node's data folder can't join while the original has a daemon or runs", async (t) => {
  const { nodes } = await oneNode(t);
  const [original, copy, moved] = nodes;
  const run = await original.post("runs", { command: "cat", stdin: true });
  await original.shows(`runs/${run.id}`, { state: "running" });
  copyFolder(original.data, copy.data);

  const beside = await copy.cli("serve");
  assert.equal(beside.status, 1);
  assert.match(beside.stderr, new RegExp(`is a copy of another data folder, and the daemon at ${original.url} is`));
  await original.post("keys", { name: "written-afterwards", role: "viewer" });

  await original.stop();
  const meanwhile = await copy.cli("serve");
  assert.equal(meanwhile.status, 1);
  assert.ok(meanwhile.stderr.includes(`runs of the same database go on in ${original.data}`), meanwhile.stderr);

  // A folder that was renamed is still the original.
  renameSync(original.data, moved.data);
  await moved.start();
  await moved.post(`runs/${run.id}/input`, { data: "here", eof: true });
  await moved.shows(`runs/${run.id}`, { state: "completed", exit_code: 0 });

  // With the original gone for good, the copy takes its place, as a restored backup must.
  await moved.powerOff();
  await copy.start();
  assert.equal(copy.id, original.id);
});

test("a node that is gone becomes unreachable though the database's clock was set back", async (t) => {
  const cluster = await oneNode(t);
  const [witness, gone] = cluster.nodes;
  await gone.start();
  await gone.kill();
  // This is how its last lease looks once the clock has gone back by a day.
  await cluster.postgres.query(`UPDATE nodes SET lease_until = lease_until + 86400000 WHERE id = '${gone.id}'`);
  await cluster.sees(witness, gone, "unreachable");
});
