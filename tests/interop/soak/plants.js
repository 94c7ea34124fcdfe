// Ways to really break a promise after a soak, which show that its check can fail.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { truncateSync } from "node:fs";
import { join } from "node:path";

import { Crew } from "./crew.js";
import { callOnce, toolCall } from "./mcp.js";
import { memoryOf, sample } from "./quiet.js";
import { halfRequest } from "./rude.js";
import { accept } from "./work/calls.js";
import { HARMS } from "./world.js";

/** @import { PromiseName } from "./journal.js" */
/** @import { World } from "./world.js" */

/**
 * Runs a command beside the daemon, to its end.
 * @param {World} world
 * @param {string[]} command
 */
function runInside({ stage }, ...command) {
  execFileSync(stage.enter[0], [...stage.enter.slice(1), ...command], { stdio: "ignore" });
}

/**
 * @param {World} world
 * @param {string} statement
 */
function alterDatabase(world, statement) {
  const script = "new sqlite.DatabaseSync(process.argv[1], { timeout: 20000 }).exec(process.argv[2])";
  const database = join(world.stage.data.inside, "towline.db");
  runInside(world, process.execPath, "--eval", `const sqlite = require("node:sqlite"); ${script}`, database, statement);
}

/**
 * A plain run that has completed.
 * @param {World} world
 */
function completedRun({ journal }) {
  for (const [path, { state, command }] of journal.records) {
    if (state === "completed" && String(command).startsWith("echo run-")) return { path, command };
  }
  assert.fail("no run has completed");
}

/**
 * @param {World} world
 * @param {object} args
 */
const callFreely = (world, args) => callOnce(world, "stateless", "modern", toolCall(1, "free", args));

/** @type {Record<string, {breaks: PromiseName, evidence: RegExp, plant: (world: World) => Promise<unknown>}>} */
export const PLANTS = {
  "cut-log": {
    breaks: "kept",
    evidence: /output\?stream=stdout is (gone|not what its viewer got)/,
    plant: async (world) => truncateSync(join(world.stage.data.outside, completedRun(world).path, "log"), 8),
  },

  "undone-decision": {
    breaks: "kept",
    evidence: /had the state "rejected"/,
    plant: async (world) =>
      alterDatabase(world, `UPDATE approvals SET body = replace(body, '"rejected"', '"expired"')`),
  },

  "lost-message": {
    breaks: "kept",
    evidence: /messages\/\S+ is gone/,
    plant: async (world) => alterDatabase(world, "DELETE FROM messages WHERE agent = 'dev'"),
  },

  "forged-audit": {
    breaks: "kept",
    evidence: /audit verify failed/,
    plant: async (world) => alterDatabase(world, "UPDATE audit SET actor = 'nobody' WHERE seq = 3"),
  },

  "second-run": {
    breaks: "once",
    evidence: /run-\d+\.mark ran 2 times/,
    async plant(world) {
      const { id } = await world.api("runs", { body: { command: completedRun(world).command } });
      await world.shows(`runs/${id}`, ({ finished_at }) => finished_at);
    },
  },

  "skipped-gate": {
    breaks: "approved",
    evidence: /ran with no approval before it/,
    async plant(world) {
      const mark = world.journal.mark("held", { gated: true });
      await callFreely(world, { mark });
      // An approval that comes afterwards is none.
      world.journal.allow(mark);
    },
  },

  "swapped-replies": {
    breaks: "routed",
    evidence: /for call-\d+\.mark got/,
    plant: (world) =>
      Promise.all([1, 2].map(() => callFreely(world, { mark: world.journal.mark("call"), swap: true }))),
  },

  "stray-process": {
    breaks: "processes",
    evidence: /sleep 4321\) belongs to nothing/,
    plant: async (world) => runInside(world, "sh", "-c", "setsid sleep 4321 &"),
  },

  "open-descriptor": {
    breaks: "descriptors",
    evidence: /are open, up from/,
    async plant(world) {
      const { url, key } = world.daemon.websocket();
      await new Promise((resolve) => (new WebSocket(url, ["mcp", `bearer.${key}`]).onopen = resolve));
    },
  },

  "growing-memory": {
    breaks: "memory",
    evidence: /it grew from/,
    // The daemon has to hold what it has read of each body.
    async plant(world) {
      const held = [];
      world.samples = [];
      world.judgesMemory = true;
      while (world.samples.length < 3) {
        const goal = 1.25 * memoryOf(world);
        while (memoryOf(world) < goal) held.push(await halfRequest(world, 8 << 20));
        sample(world);
      }
      for (const socket of held) socket.destroy();
    },
  },

  "failed-call": {
    breaks: "served",
    evidence: /planted: .*free/,
    async plant(world) {
      const work = async () => accept(world, { mark: "none" }, await callFreely(world, { mark: false }));
      const crew = new Crew(world, { planted: { works: [work], workers: 1, pauseMs: 1, excuses: HARMS } }, "");
      await crew.rest(async () => crew.dismiss());
    },
  },
};
