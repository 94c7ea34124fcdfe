// A check for each promise. It gives the evidence against it, beyond what the workers noted on the way.

import { hash } from "node:crypto";
import { readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { isDeepStrictEqual } from "node:util";

import { PATIENCE_MS } from "../support/wait.js";
import { read } from "./http.js";
import { descriptorsOf, settle, strays } from "./quiet.js";
import { readEvents } from "./work/events.js";

/** @import { PromiseName } from "./journal.js" */
/** @import { World } from "./world.js" */

/**
 * A writer and four readers, each with the database and its log, and one shared index. One more is left by the check for
 * damage at the start, if all the readers were open during it. SQLite keeps a closed connection's descriptor for reuse,
 * since closing it would drop the locks of the others.
 */
const DATABASE_DESCRIPTORS = 12;

const MEMORY_SLACK = { bytes: 2 << 20, share: 0.05 };

/** @param {number} bytes */
export const mebibytes = (bytes) => (bytes / 2 ** 20).toFixed(1);

/**
 * What `look` still finds after it has had time to go.
 * @param {number} patienceMs
 * @param {() => Promise<string[]>} look
 */
export async function lasting(patienceMs, look) {
  const deadline = performance.now() + patienceMs;
  for (;;) {
    const found = await look();
    if (!found.length || performance.now() > deadline) return found;
    await sleep(50);
  }
}

/**
 * Gives the body, or else what went wrong.
 * @param {World} world
 * @param {string} path
 */
async function fetchStored(world, path) {
  try {
    const response = await world.open(path);
    const text = await read(response);
    return response.statusCode === 200 ? { text } : { problem: `${path} is gone: ${text}` };
  } catch (error) {
    return { problem: `${path} is gone: ${error}` };
  }
}

/** @param {World} world */
async function* lostRecords(world) {
  for (const [path, facts] of world.journal.records) {
    const { text, problem } = await fetchStored(world, path);
    if (problem) yield problem;
    if (!text) continue;
    const shown = JSON.parse(text);
    const decision = world.journal.decisions.get(shown.id);
    // What was approved and never used can lapse.
    const lapsed = decision !== "rejected" && shown.use === "unused" && ["expired", "withdrawn"].includes(shown.state);
    for (const [name, value] of Object.entries(decision && !lapsed ? { ...facts, state: decision } : facts)) {
      if (!isDeepStrictEqual(shown[name], value)) yield `${path} had the ${name} ${JSON.stringify(value)}: ${text}`;
    }
  }
}

/** @param {World} world */
async function* lostOutput(world) {
  for (const [path, sha256] of world.journal.outputs) {
    const { text, problem } = await fetchStored(world, path);
    if (problem) yield problem;
    else if (hash("sha256", text ?? "") !== sha256) yield `${path} is not what its viewer got`;
  }
}

/** @param {World} world */
async function* lostAudit(world) {
  const { status, stdout, stderr } = world.daemon.cli("audit", "verify");
  if (status !== 0) yield `audit verify failed: ${stdout}${stderr}`.trim();
  const decisions = (await world.list("audit")).filter(({ action }) => action === "approval.decide");
  const entries = new Set(decisions.map(({ subject, detail }) => `${subject} ${detail.state}`));
  for (const [id, decision] of world.journal.decisions) {
    if (!entries.has(`${id} ${decision}`)) yield `the audit log lacks that ${id} was ${decision}`;
  }
}

/**
 * @param {World} world
 * @param {number} patienceMs
 */
function lostEvents(world, patienceMs) {
  return lasting(patienceMs, async () => {
    const untold = () => [...world.journal.changes.difference(world.feed.changes)];
    if (untold().length) await readEvents({ world });
    return untold().map((change) => `the event feed never told of ${change}`);
  });
}

/**
 * The first half of the samples is for warming up, since the allocator's pages and SQLite's caches take five minutes to
 * fill. The lowest of each later quarter are compared: a leak raises the floor, and a large reply only a sample or two.
 * @param {World} world
 */
export function memoryTrend({ samples }) {
  const [memory, quarter] = [samples.map(({ memory }) => memory), Math.ceil(samples.length / 4)];
  const [before, after] = [Math.min(...memory.slice(-2 * quarter, -quarter)), Math.min(...memory.slice(-quarter))];
  return { before, after, slack: Math.max(MEMORY_SLACK.bytes, MEMORY_SLACK.share * before) };
}

/** @type {Record<PromiseName, (world: World, patienceMs: number) => Promise<string[]>>} */
const CHECKS = {
  async kept(world, patienceMs) {
    const unseen = world.journal.done.difference(new Set(world.journal.testimony()));
    return [
      ...[...unseen].map((mark) => `${mark} was reported as done, but never ran`),
      ...(await Array.fromAsync(lostRecords(world))),
      ...(await Array.fromAsync(lostOutput(world))),
      ...(await Array.fromAsync(lostAudit(world))),
      ...(await lostEvents(world, patienceMs)),
    ];
  },

  async once({ journal }) {
    const repeats = [...Map.groupBy(journal.testimony(), (line) => line)].filter(([, { length }]) => length > 1);
    return repeats.map(([mark, { length }]) => `${mark} ran ${length} times`);
  },

  async approved({ journal }) {
    const unapproved = new Set(journal.gated);
    const found = [];
    for (const line of journal.testimony()) {
      if (line.startsWith("allow ")) unapproved.delete(line.slice("allow ".length));
      else if (unapproved.has(line)) found.push(`${line} ran with no approval before it`);
    }
    return found;
  },

  // Each reply was checked as it came.
  routed: async () => [],

  async processes(world, patienceMs) {
    return (await lasting(patienceMs, () => strays(world))).map((stray) => `${stray} belongs to nothing`);
  },

  async descriptors(world, patienceMs) {
    await settle(world);
    return lasting(patienceMs, async () => {
      const { database, others } = descriptorsOf(world);
      const found = [];
      if (others.length > world.baseline) found.push(`${others.length} are open, up from ${world.baseline}: ${others}`);
      if (database.length > DATABASE_DESCRIPTORS) found.push(`${database.length} are open on the database`);
      return found;
    });
  },

  async memory(world) {
    const { before, after, slack } = memoryTrend(world);
    const grew = world.judgesMemory && after > before + slack;
    return grew ? [`it grew from ${mebibytes(before)} to ${mebibytes(after)} MiB`] : [];
  },

  async served({ log }) {
    const lines = readFileSync(log, "utf8").split("\n");
    return lines.filter((line) => line.includes("panicked"));
  },
};

/**
 * All evidence against a promise.
 * @param {World} world
 * @param {PromiseName} promise
 * @param {number} [patienceMs] How long what is on its way out may take.
 */
export async function check(world, promise, patienceMs = PATIENCE_MS) {
  const found = await CHECKS[promise](world, patienceMs).catch((error) => [`it could not be checked: ${error}`]);
  const noted = world.journal.breaches.filter((breach) => breach.promise === promise);
  return [...noted.map(({ evidence }) => evidence), ...found];
}

/**
 * Checks every promise: leaks on the daemon that did the work, and the rest after one more `kill -9`.
 * @param {World} world
 */
export async function judge(world) {
  const evidence = /** @type {Record<PromiseName, string[]>} */ ({});
  for (const promise of /** @type {const} */ (["descriptors", "processes", "memory"])) {
    evidence[promise] = await check(world, promise);
  }
  await world.restart("SIGKILL");
  for (const promise of /** @type {const} */ (["kept", "once", "approved", "routed", "served"])) {
    evidence[promise] = await check(world, promise);
  }
  return evidence;
}
