// Who does what, and how often. The pauses keep all of it well under one core.

import { DOOR_NAMES } from "./mcp.js";
import { message, signal } from "./work/agents.js";
import { calls } from "./work/calls.js";
import { readEvents } from "./work/events.js";
import { heldCall, proposal } from "./work/held.js";
import { gatedRun, plainRun, steeredRun } from "./work/runs.js";
import { HARMS } from "./world.js";

/** @import { Workload } from "./crew.js" */

const VERDICTS = /** @type {const} */ (["approved", "rejected"]);

/** @type {Record<string, Workload>} */
export const WORKLOADS = {
  // An allowed call needs no disk.
  calls: { works: DOOR_NAMES.map(calls), workers: 6, pauseMs: 150, excuses: ["daemon", "server"] },
  "held calls": {
    works: /** @type {const} */ (["approved", "modified", "rejected", "left"]).map(heldCall),
    workers: 2,
    pauseMs: 400,
    excuses: ["daemon", "server", "disk"],
  },
  proposals: { works: VERDICTS.map(proposal), workers: 1, pauseMs: 800, excuses: HARMS },
  runs: {
    works: [plainRun, steeredRun("completed"), gatedRun("approved"), steeredRun("cancelled"), gatedRun("rejected")],
    workers: 3,
    pauseMs: 600,
    excuses: ["daemon", "keeper", "disk"],
  },
  messages: { works: VERDICTS.map(message), workers: 2, pauseMs: 600, excuses: [] },
  signals: { works: [signal], workers: 1, pauseMs: 800, excuses: [] },
  events: { works: [readEvents], workers: 1, pauseMs: 200, excuses: ["daemon"] },
};
