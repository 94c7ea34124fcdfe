// Pinned tools and tool search on several nodes.

import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";

import { Cluster } from "./support/cluster.js";
import { node, REVISION } from "./support/eras.js";
import { until } from "./support/wait.js";

/** Opens a session, and gives a function that sends a request in it through any node. */
async function open(door, endpoint) {
  const params = { protocolVersion: REVISION.legacy, capabilities: {}, clientInfo: { name: "test", version: "1" } };
  const { headers } = await door.mcp(endpoint, { id: 0, method: "initialize", params });
  const extras = { headers: { "mcp-session-id": headers.get("mcp-session-id") } };
  return async (through, method, params = {}) => (await through.mcp(endpoint, { id: 1, method, params }, extras)).result;
}

test("all nodes withhold a changed tool, ask once, and need no database for a call", async (t) => {
  const cluster = await Cluster.forTest(t);
  const file = join(cluster.folder, "tools.json");
  function describe(description) {
    writeFileSync(file, JSON.stringify([{ name: "read", description, inputSchema: { type: "object" } }]));
  }
  describe("Reads.");
  const { command, args } = node("fixtures/listed.js");
  await cluster.start({ servers: { s: { command, args: [...args, file], pin: "hold" } }, cluster: { lease: "20s" } });
  const [first, second, third] = cluster.nodes;
  const listed = async (door) => (await (await open(door, "s"))(door, "tools/list")).tools.length;
  const called = async (door) => (await door.call("s", { name: "read" })).content[0].text;
  const knowsOfChange = async (door) => (await door.get("status")).tool_changes.length === 1;

  assert.equal(await listed(first), 1);
  describe("Reads keys.");
  assert.equal(await listed(first), 0);
  for (const door of cluster.nodes) {
    await until("the node to learn of the change", () => knowsOfChange(door));
    assert.equal(await listed(door), 0);
    assert.match(await called(door), /withheld/);
  }
  const { id } = await until("the approval", async () => (await second.list("approvals"))[0]);

  await first.kill();
  await third.post(`approvals/${id}/decision`, { status: "approved" });
  await until("the tool to be served", async () => (await listed(second)) === 1);
  await cluster.mend();
  for (const door of cluster.nodes) await until("the call to run", async () => (await called(door)) === "read ran");
  assert.deepEqual((await first.list("approvals")).map(({ action }) => action), ["pin:s"]);

  // A session's requests keep their meaning when another node passes them on.
  const send = await open(first, "?tools=search");
  assert.equal((await send(second, "tools/list")).tools.length, 2);
  const found = await send(third, "tools/call", { name: "search_tools", arguments: { query: "keys" } });
  assert.equal(found.structuredContent.tools[0].name, "s__read");

  await cluster.postgres.crash();
  assert.equal(await called(second), "read ran");
  describe("Deletes.");
  assert.equal(await listed(second), 0);
  assert.match(await called(second), /withheld/);
  await cluster.mend();
  await until("the change to be stored", () => knowsOfChange(first));
});
