// Keeps a new mount namespace, and so its disk, alive through the daemon's restarts. When its input ends, which it does
// however the soak ends, it kills all that is left in there.

import assert from "node:assert/strict";
import { text } from "node:stream/consumers";

import { readProc } from "../../support/processes.js";
import { until } from "../../support/wait.js";
import { kill, neighbours } from "../namespace.js";

assert.deepEqual(neighbours(process.pid), [], "the namespace must be new");
assert.match(readProc("/proc/self/uid_map"), /^\s*0\s+\d+\s+1\s*$/, "the namespace must be made by `withDisk`");
console.log("ready");

await text(process.stdin).catch(() => {});
await until("the namespace to be empty", () => {
  const left = neighbours(process.pid);
  left.forEach(kill);
  return left.length === 0;
});
