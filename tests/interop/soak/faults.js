// The faults. Each returns once what it broke should work again, and excuses only the failures that it can cause.

import { rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";

import { ERAS } from "../support/eras.js";
import { descendants, isRunning, readProc } from "../support/processes.js";
import { until } from "../support/wait.js";
import { parentOf } from "./quiet.js";
import { stallClients } from "./rude.js";
import { serversAnswer } from "./work/calls.js";
import { finish, start, startTree } from "./work/runs.js";
import { AGENTS } from "./world.js";

/** @import { Dice } from "./dice.js" */
/** @import { World } from "./world.js" */

/**
 * `linger` lets the work go on for a while.
 * @typedef {(scene: {world: World, dice: Dice, linger: () => Promise<void>}) => Promise<unknown>} Fault
 */

/**
 * @param {World} world
 * @param {"SIGTERM" | "SIGKILL"} signal
 * @param {() => void} [meanwhile]
 */
async function restart(world, signal, meanwhile) {
  await world.restart(signal, meanwhile);
  await serversAnswer(world);
}

/**
 * Starts a tree, and waits until its children have escaped.
 * @param {World} world
 */
async function growTree(world) {
  const run = await startTree(world, 100);
  const keeper = parentOf(run.pid);
  const runs = (/** @type {string} */ name) =>
    descendants(keeper).filter((pid) => readProc(`/proc/${pid}/comm`).trim() === name);
  await until("a tree to grow", () => runs("sleep").length === 2 && runs("cat").length === 1);
  return { run, keeper };
}

/**
 * @param {World} world
 * @param {string} server
 * @param {(pid: number) => number} victimOf
 */
function killServer(world, server, victimOf) {
  return world.harming("server", async () => {
    const [pid] = (await world.shows(`servers/${server}`, ({ pids }) => pids.length)).pids;
    world.stage.kill(victimOf(pid));
    await until("a server to end", () => !isRunning(pid));
    await serversAnswer(world);
  });
}

/**
 * Keeps the disk full while the work goes on, and at least until a run has failed of it. Gives that run.
 * @param {World} world
 * @param {() => Promise<void>} linger
 */
async function keepFull(world, linger) {
  const [mark, full] = [world.journal.mark("run"), join(world.folder, "full")];
  const middle = `until [ -e '${full}' ]; do sleep 0.05; done; yes`;
  const run = await start(world, { mark, lines: 100, middle });
  world.stage.fill();
  const topUp = setInterval(() => world.stage.fill(), 20);
  try {
    writeFileSync(full, "");
    await until("a run to end on a full disk", () => !isRunning(run.pid));
    await linger();
  } finally {
    clearInterval(topUp);
    rmSync(full);
  }
  return { ...run, stdout: run.stdout + "y\n".repeat(1 << 20) };
}

/** @type {Record<string, Fault>} Those after which another process is the daemon. */
export const RESTARTS = {
  "daemon killed": ({ world }) => restart(world, "SIGKILL"),

  "daemon stopped": ({ world }) => restart(world, "SIGTERM"),

  async "daemon and a run's keeper killed"({ world }) {
    const { run, keeper } = await growTree(world);
    await restart(world, "SIGKILL", () => world.stage.kill(keeper));
    await finish(world, run, "lost", []);
  },

  "daemon killed on a full disk": ({ world, linger }) =>
    world.harming("disk", async () => {
      const run = await keepFull(world, linger);
      await restart(world, "SIGKILL", () => world.stage.free());
      await finish(world, run, "output_limit");
    }),
};

/** @type {Record<string, Fault>} Those that the daemon lives through. */
export const OTHERS = {
  "server killed": ({ world, dice }) => killServer(world, dice.pick(ERAS), (pid) => pid),

  "server's keeper killed": ({ world, dice }) => killServer(world, dice.pick(ERAS), parentOf),

  "runs' keepers killed": ({ world }) =>
    world.harming("keeper", async () => {
      const { run, keeper } = await growTree(world);
      const agents = (await world.list("agents")).map(({ run_id }) => run_id);
      const others = (await world.list("runs", { state: "running" })).filter(({ id }) => !agents.includes(id));
      for (const pid of [keeper, ...others.map(({ pid }) => parentOf(pid))]) world.stage.kill(pid);
      await finish(world, run, "lost", []);
    }),

  "agent's keeper killed": ({ world, dice }) =>
    world.harming("keeper", async () => {
      const { pid, run_id } = await world.shows(`agents/${dice.pick(AGENTS)}`, ({ pid }) => isRunning(pid));
      world.stage.kill(parentOf(pid));
      await world.shows(`runs/${run_id}`, ({ finished_at }) => finished_at);
    }),

  async "clients stalled"({ world, dice, linger }) {
    const clients = await stallClients(world, dice, 0);
    await linger();
    await clients.wake();
  },

  async "clients vanished"({ world, dice }) {
    // Before their replies, or in the middle of them.
    const clients = await stallClients(world, dice, dice.pick([0, 500]));
    await sleep(dice.below(300));
    await clients.vanish();
  },

  "disk filled": ({ world, linger }) =>
    world.harming("disk", async () => {
      const run = await keepFull(world, linger);
      world.stage.free();
      await finish(world, run, "output_limit");
    }),
};
