// The disk that holds the runs' logs fills up.

import assert from "node:assert/strict";
import { createHash } from "node:crypto";
import { test } from "node:test";

import { Daemon } from "./support/daemon.js";
import { whyNoDisk } from "./support/disk.js";
import { isRunning } from "./support/processes.js";

const DISK = 512 << 10;
// `seq` prints more than twice the disk's size for this.
const LAST = 200_000;

const sha256 = (text) => createHash("sha256").update(text).digest("hex");

test("a full disk fails its run clearly and corrupts nothing", { skip: whyNoDisk() }, async (t) => {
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
