// The summary of a soak.

import { readFileSync } from "node:fs";

import { mebibytes, memoryTrend } from "./checks.js";
import { PROMISES } from "./journal.js";

/** @import { PromiseName } from "./journal.js" */
/** @import { World } from "./world.js" */

const SHOWN = 8;

/** @param {Record<string, number>} counts */
function table(counts) {
  const names = Object.keys(counts).sort();
  return names.map((name) => `${String(counts[name]).padStart(9)}  ${name}`);
}

/**
 * @param {World} world
 * @param {Record<PromiseName, string[]>} evidence
 */
export function report(world, evidence) {
  const { journal, samples } = world;
  const { before, after, slack } = memoryTrend(world);
  const verdicts = Object.entries(PROMISES).flatMap(([name, promise]) => {
    const found = evidence[/** @type {PromiseName} */ (name)];
    const verdict = found.length ? "BROKEN" : name === "memory" && !world.judgesMemory ? "too short" : "held";
    const lines = found.slice(0, SHOWN).map((line) => line.slice(0, 1500));
    if (found.length > SHOWN) lines.push(`and ${found.length - SHOWN} more`);
    return [`${verdict.padStart(9)}  ${promise}`, ...lines.map((line) => `${" ".repeat(13)}${line}`)];
  });
  return [
    "Work",
    ...table(journal.counts.work),
    "The slowest piece of work, in ms",
    ...table(journal.longest),
    "Faults",
    ...table(journal.counts.faults),
    `  the daemon logged a full database ${readFileSync(world.log, "utf8").split("disk is full").length - 1} times`,
    "The last daemon, at quiet points",
    `  RssAnon in MiB: ${samples.map(({ memory }) => mebibytes(memory)).join(" ")}`,
    `  the lowest in each of the last two quarters: ${mebibytes(before)}, ${mebibytes(after)}; it may grow by ${mebibytes(slack)}`,
    `  descriptors, from ${world.baseline} with no agent: ${samples.map(({ descriptors }) => descriptors).join(" ")}`,
    "Promises",
    ...verdicts,
  ].join("\n");
}
