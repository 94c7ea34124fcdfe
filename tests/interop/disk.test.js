// The disk that holds the runs' logs, or the whole data folder, fills up.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { createHash } from "node:crypto";
import { once } from "node:events";
import { rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";

import { Daemon } from "./support/daemon.js";
import { whyNoDisk, withDisk } from "./support/disk.js";
import { node } from "./support/eras.js";
import { temporaryFolder } from "./support/folders.js";
import { isRunning } from "./support/processes.js";
import { makeRepository } from "./support/repository.js";
import { skipOutsideCi } from "./support/skip.js";
import { until } from "./support/wait.js";

const skip = skipOutsideCi(whyNoDisk());

const DISK = 512 << 10;
// `seq` prints more than twice the disk's size for this.
const LAST = 200_000;

const sha256 = (text) => createHash("sha256").update(text).digest("hex");

test("a full disk fails its run clearly and corrupts nothing", { skip }, async (t) => {
  const daemon = await Daemon.forTest(t, { runsDisk: DISK });
  assert.equal(daemon.cli("run", "--", "echo before").stdout, "before\n");

  const live = daemon.cli("run", "--", `seq ${LAST}; exec sleep 60`);
  assert.equal(live.status, 125, live.stderr);
  assert.match(live.stderr, /No space left on device/);

  const [run, earlier] = JSON.parse(daemon.cli("ps", "--json").stdout).items;
  assert.deepEqual([run.state, run.reason, run.exit_code], ["failed", "output_limit", null]);
  assert.equal(isRunning(run.pid), false);

  const stored = daemon.cli("logs", run.id).stdout;
  const whole = Array.from({ length: LAST }, (_, n) => `${n + 1}\n`).join("");
  assert.ok(stored.length > DISK / 2 && stored.length < DISK, `${stored.length} bytes were kept`);
  assert.deepEqual(run.stdout, { bytes: stored.length, sha256: sha256(stored) });
  assert.ok(whole.startsWith(stored), "what was kept is not the start of what was written");
  assert.ok(live.stdout === stored, "the live viewer saw other bytes than were kept");

  assert.equal(daemon.cli("logs", earlier.id).stdout, "before\n");
  assert.equal((await fetch(`${daemon.url}/readyz`)).status, 200);

  // A little room may be left, so a later run fails either at its start or at its output.
  const later = daemon.cli("run", "--", `seq ${LAST}`);
  assert.ok([125, 127].includes(Number(later.status)), later.stderr);
  assert.match(later.stderr, /No space left on device/);
});

/**
 * A daemon, not yet started, whose data folder is on a small disk, and ways to fill that disk and to free it.
 * @param {import("node:test").TestContext} t
 */
async function onSmallDisk(t, options = {}) {
  const inside = temporaryFolder(t);
  const [command, ...args] = withDisk(inside, 4 << 20);
  const holder = spawn(command, [...args, "sh", "-c", "echo mounted; exec cat"]);
  await once(holder.stdout, "data");
  const outside = `/proc/${holder.pid}/root${inside}`;
  const enter = ["nsenter", "--target", String(holder.pid), "--user", "--mount", "--preserve-credentials"];
  const daemon = new Daemon({ ...options, dataDisk: { enter, inside: join(inside, "data"), outside: join(outside, "data") } });
  t.after(() => daemon.dispose().finally(() => holder.stdin.end()));
  const filler = join(outside, "filler");
  const fill = () => assert.throws(() => writeFileSync(filler, Buffer.alloc(4 << 20)), { code: "ENOSPC" });
  return { daemon, fill, free: () => rmSync(filler) };
}

test("a start on a full disk names the cause", { skip }, async (t) => {
  const { daemon, fill, free } = await onSmallDisk(t);
  await daemon.start();
  await daemon.stop();
  fill();
  await assert.rejects(daemon.start(), /the daemon ended with 1/);
  await until("the cause", () => /towline\.db: the database's disk is full/.test(daemon.log));
  free();
  await daemon.start();
});

test("health tells of a full disk until there is room again", { skip }, async (t) => {
  const { daemon, fill, free } = await onSmallDisk(t);
  const health = async () => (await (await fetch(`${daemon.url}/health`)).text()).match(/ok|degraded/)?.[0];
  await daemon.start();
  fill();
  assert.match(daemon.cli("key", "create", "new").stderr, /disk is full/);
  assert.equal(await health(), "degraded");
  assert.match(JSON.parse(daemon.cli("status", "--json").stdout).warnings.join("\n"), /disk is full/);
  free();
  assert.equal(await health(), "ok");
});

test("a checkout that does not fit says so, and leaves the disk as it was", { skip }, async (t) => {
  const repo = temporaryFolder(t);
  makeRepository(repo, { large: "x".repeat(8 << 20) });
  const { daemon } = await onSmallDisk(t, { agents: { dev: { ...node("fixtures/agent.js"), cwd: repo } } });
  await daemon.start();
  const { status, stderr } = daemon.cli("task", "new", "--repo", repo, "work");
  assert.equal(status, 1);
  assert.match(stderr, /disk is full/);
  const [task] = JSON.parse(daemon.cli("task", "list", "--json").stdout).items;
  assert.deepEqual([task.state, task.reason], ["failed", "checkout"]);
  assert.equal(daemon.cli("task", "discard", task.id).status, 0);
});
