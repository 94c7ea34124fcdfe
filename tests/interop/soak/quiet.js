// What the daemon holds while no work is under way: processes, descriptors and memory.

import { readdirSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";

import { descendants, readProc } from "../support/processes.js";
import { hangUp } from "./http.js";
import { readLink } from "./namespace.js";
import { serversAnswer } from "./work/calls.js";
import { AGENTS } from "./world.js";

/** @import { World } from "./world.js" */

/**
 * @param {number | undefined} pid
 * @param {string} name
 */
const statusOf = (pid, name) => Number(readProc(`/proc/${pid}/status`).match(`\n${name}:\\s*(\\d+)`)?.[1] ?? 0);

/**
 * 0 if the process has gone.
 * @param {number} pid
 */
export const parentOf = (pid) => statusOf(pid, "PPid");

/**
 * The daemon's own memory in bytes, without the files that it maps.
 * @param {World} world
 */
export const memoryOf = ({ daemon }) => statusOf(daemon.pid, "RssAnon") << 10;

/**
 * What the daemon's descriptors lead to. The database's are apart, since its pool opens connections as it needs them.
 * @param {World} world
 */
export function descriptorsOf({ daemon }) {
  const folder = `/proc/${daemon.pid}/fd`;
  const targets = readdirSync(folder).map((name) => readLink(`${folder}/${name}`));
  const { database = [], others = [] } = Object.groupBy(targets.filter(Boolean), (target) =>
    target.includes("/towline.db") ? "database" : "others",
  );
  return { database, others };
}

/**
 * Describes each process, zombies included, that is neither the daemon nor in the tree of a current server or agent.
 * @param {World} world
 */
export async function strays(world) {
  const { daemon, stage } = world;
  const servers = (await world.list("servers")).flatMap(({ pids }) => pids);
  const agents = (await world.list("agents")).flatMap(({ pid }) => pid ?? []);
  const trees = [...servers, ...agents].flatMap((pid) => [parentOf(pid), pid, ...descendants(pid)]);
  const all = new Set([...stage.processes, ...(daemon.pid ? descendants(daemon.pid) : [])]);
  const unexplained = [...all.difference(new Set([daemon.pid, ...trees]))];
  return unexplained.map((pid) => `${pid} (${readProc(`/proc/${pid}/cmdline`).replaceAll("\0", " ").trim()})`);
}

/**
 * Cancels the runs whose start was cut off, since no worker knows of those. Any other must have ended by itself.
 * @param {World} world
 */
export async function tidy(world) {
  for (const { id, command } of await world.list("runs", { state: "running" })) {
    if (command.includes("tree-") && !world.journal.records.has(`runs/${id}`)) {
      await world.api(`runs/${id}/cancel`, { body: {}, orConflict: true });
    }
  }
}

/**
 * Brings the daemon to the state in which its descriptors are compared: every server up, no agent, no run and no client.
 * @param {World} world
 */
export async function settle(world) {
  await tidy(world);
  for (const name of AGENTS) await world.api(`agents/${name}/stop`, { body: {}, orConflict: true });
  await serversAnswer(world);
  await hangUpAll(world);
}

/**
 * Closes the soak's connections, and gives the daemon a moment to see that.
 * @param {World} world
 */
export async function hangUpAll(world) {
  hangUp();
  for (let before = Infinity, now; (now = descriptorsOf(world).others.length) < before; before = now) await sleep(100);
}

/** @param {World} world */
export function sample(world) {
  world.samples.push({ memory: memoryOf(world), descriptors: descriptorsOf(world).others.length });
}
