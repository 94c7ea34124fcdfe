// The limits on a proposed file and on a plan, with files far larger than the daemon's memory.

import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { truncateSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";

import { BULK } from "./support/bulk.js";
import { Daemon } from "./support/daemon.js";
import { temporaryFolder } from "./support/folders.js";
import { MIB } from "./support/padding.js";
import { assertServing } from "./support/raw.js";
import { until } from "./support/wait.js";

const MEMORY = 256 * MIB;
/** Such a file is sparse, so it takes no room. */
const FAR_OVER = 4 * MEMORY;

/** All that a command prints. */
function printed(daemon, ...args) {
  const { stdout, stderr } = daemon.cli(...args);
  return stdout + stderr;
}

test("a queue takes a proposed file of 1 MiB, and skips larger ones with a warning", async (t) => {
  const queue = temporaryFolder(t);
  function propose(bytes) {
    const id = randomUUID();
    const path = join(queue, `${id}.proposal.json`);
    const proposal = {
      id,
      bottle_slug: "dev",
      tool: "capability-block",
      proposed_file: "x".repeat(bytes),
      justification: "It is in the way.",
      arrival_timestamp: "2026-01-31T12:00:00.000000+00:00",
      current_file_hash: "",
    };
    writeFileSync(path, JSON.stringify(proposal));
    return path;
  }
  propose(MIB);
  propose(MIB + 1);
  truncateSync(propose(1), FAR_OVER);
  const daemon = await Daemon.forTest(t, { servers: { bulk: BULK }, approvals: { queues: [queue] }, memory: MEMORY });

  for (const warning of [`shorten it to ${MIB} or fewer`, `it is larger than ${7 * MIB} bytes`]) {
    await until(`the warning "${warning}"`, () => printed(daemon, "status").includes(warning));
  }
  const pending = await until("the approval", () => printed(daemon, "approvals").match(/proposal:capability-block/g));
  assert.equal(pending.length, 1);
  await assertServing(daemon);
});

test("a plan of 8 MiB is read to its end, and larger ones are listed as unreadable", async (t) => {
  const folder = temporaryFolder(t);
  function write(name, bytes) {
    const end = "\n## progress\n[tr] The last line\n";
    const path = join(folder, `${name}.md`);
    writeFileSync(path, `# ${name}\n\n`.padEnd(bytes - end.length, `${"x".repeat(1000)}\n\n`) + end);
    return path;
  }
  write("under", 8 * MIB);
  write("over", 8 * MIB + 1);
  truncateSync(write("far", 100), FAR_OVER);
  const daemon = await Daemon.forTest(t, { servers: { bulk: BULK }, prps: { dirs: [folder] }, memory: MEMORY });

  const list = await until("the plans", () => printed(daemon, "prp", "list").match(/.*under\.md.*/s)?.[0]);
  assert.match(list, /^under +failing /m);
  for (const name of ["over", "far"]) assert.match(list, new RegExp(`/${name}.md: .* larger than 8 MiB`));
  await assertServing(daemon);
});
