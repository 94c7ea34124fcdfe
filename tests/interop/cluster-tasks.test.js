// A task stays on the node that has its checkout, and is worked through any other.

import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";

import { Cluster } from "./support/cluster.js";
import { node } from "./support/eras.js";
import { git, makeRepository } from "./support/repository.js";

async function withRepository(t) {
  const cluster = await Cluster.forTest(t);
  const repo = join(cluster.folder, "app");
  makeRepository(repo, { "a.txt": "one\n" });
  await cluster.start({ agents: { dev: node("fixtures/agent.js") }, repos: { app: { path: repo, check: "test -f b.txt" } } });
  return { cluster, repo };
}

test("a task is steered, reviewed and merged through other nodes", async (t) => {
  const { cluster, repo } = await withRepository(t);
  const [owner, second, third] = cluster.nodes;
  const { id, folder } = await owner.post("tasks", { text: "Wait here" });
  await second.shows(`messages/${(await second.get(`tasks/${id}`)).message_id}`, { state: "delivered" });
  assert.equal((await third.post(`tasks/${id}/interrupt`)).state, "stopped");

  writeFileSync(join(folder, "b.txt"), "two\n");
  await second.post(`tasks/${id}/messages`, { text: "That will do" });
  const ready = await third.get(`tasks/${id}?wait=20`);
  assert.deepEqual([ready.state, ready.node], ["ready", owner.id]);
  assert.match(await second.text("GET", `tasks/${id}/diff`), /^\+two$/m);
  const { tree, files } = await third.get(`tasks/${id}/review`);
  assert.deepEqual(files.map(({ path }) => path), ["b.txt"]);
  assert.equal(await second.status("POST", `tasks/${id}/merge`, { body: { tree: "0".repeat(40) } }), 409);
  assert.equal((await second.post(`tasks/${id}/merge`, { tree })).state, "merged");
  assert.equal(git(repo, "rev-parse", "main^{tree}"), tree);
});

test("the tasks of a retired node fail as lost, and their work is there if it comes back", async (t) => {
  const { cluster, repo } = await withRepository(t);
  const [owner, heir] = cluster.nodes;
  const kept = await owner.post("tasks", { text: "Wait here" });
  const dropped = await owner.post("tasks", { text: "Wait there" });
  for (const { folder } of [kept, dropped]) writeFileSync(join(folder, "b.txt"), "two\n");
  await owner.powerOff();
  await cluster.sees(heir, owner, "unreachable");
  assert.equal((await heir.get(`tasks/${kept.id}`)).unreachable, true);

  await heir.towline("node", "retire", owner.id);
  await heir.shows(`tasks/${kept.id}`, { state: "failed", reason: "lost" });
  assert.equal(await heir.status("POST", `tasks/${kept.id}/messages`, { body: { text: "Go on" } }), 409);
  assert.equal((await heir.post(`tasks/${dropped.id}/discard`)).state, "discarded");

  await cluster.mend();
  await cluster.sees(heir, owner, "up");
  const { kept_ref } = await heir.shows(`tasks/${dropped.id}`, { folder: null });
  assert.equal(git(repo, "show", `${kept_ref}:b.txt`), "two");
  await owner.post(`tasks/${kept.id}/check`);
  await heir.shows(`tasks/${kept.id}`, { state: "ready" });
});
