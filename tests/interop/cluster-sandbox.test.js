// Each node has a localhost of its own, so a sandbox's approval for one is not for the others.

import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import { test } from "node:test";

import { Cluster } from "./support/cluster.js";
import { sandboxObstacle } from "./support/sandbox.js";
import { skipOutsideCi } from "./support/skip.js";
import { until } from "./support/wait.js";

const skip = skipOutsideCi(sandboxObstacle());

test("a connection to a local address is decided through any node, and its grant holds on one", { skip }, async (t) => {
  const server = createServer((_request, response) => response.end());
  t.after(() => server.close().closeAllConnections());
  await once(server.listen(0, "127.0.0.2"), "listening");
  const cluster = await Cluster.forTest(t);
  await cluster.start({ runners: { default: { cwd: "/usr", sandbox: true } } });
  const [first, second, third] = cluster.nodes;
  const command = `curl --fail http://127.0.0.2:${server.address().port}`;
  const pending = () => until("an approval", async () => (await third.get("approvals?state=pending")).items[0]);

  const asking = await first.post("runs", { command });
  const approval = await pending();
  assert.equal(approval.arguments.node, first.id);
  await third.post(`approvals/${approval.id}/decision`, { status: "approved", allow_for: 3600 });
  await first.shows(`runs/${asking.id}`, { exit_code: 0 });
  await first.shows(`runs/${(await first.post("runs", { command })).id}`, { exit_code: 0 });

  const elsewhere = await second.post("runs", { command });
  await third.post(`approvals/${(await pending()).id}/decision`, { status: "rejected" });
  await second.shows(`runs/${elsewhere.id}`, { exit_code: 22 });
});
