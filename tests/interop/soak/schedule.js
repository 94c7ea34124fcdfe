// The course of a soak. The seed fixes the faults' order and victims and each piece of work, though never the timing.
//
// In the first 40% of the time any fault can come. In the rest one daemon lives through all the others, and is measured
// at quiet points. However short the time, each fault comes once and each kind of work succeeds once.

import { setTimeout as sleep } from "node:timers/promises";

import { Crew } from "./crew.js";
import { Dice } from "./dice.js";
import { OTHERS, RESTARTS } from "./faults.js";
import { descriptorsOf, hangUpAll, sample, settle, tidy } from "./quiet.js";
import { WORKLOADS } from "./workloads.js";

/** @import { World } from "./world.js" */

const STEADY_SHARE = 0.6;
const SAMPLES = 48;
/** The least time in which memory is judged. */
const STEADY_ENOUGH_MS = 12 * 60_000;
const LONGEST_LINGER_MS = 6000;

const FAULTS = { ...RESTARTS, ...OTHERS };

/**
 * The size of a disk that only a fault fills.
 * @param {number} minutes
 */
export const diskFor = (minutes) => Math.ceil(32 + 16 * minutes) * 2 ** 20;

/**
 * Deals `first` whole, and then from shuffled decks of `later` until the time is up.
 * @param {Dice} dice
 * @param {object} first
 * @param {object} later
 * @param {number} end
 */
function* deal(dice, first, later, end) {
  yield* dice.shuffle(Object.keys(first));
  for (;;) {
    for (const name of dice.shuffle(Object.keys(later))) {
      if (performance.now() >= end) return;
      yield name;
    }
  }
}

/**
 * Does the work under the faults, and leaves the world quiet.
 * @param {World} world
 * @param {{seed: string, minutes: number, tell?: (news: string) => void}} options
 */
export async function soak(world, { seed, minutes, tell }) {
  await settle(world);
  world.baseline = descriptorsOf(world).others.length;

  const [totalMs, end] = [minutes * 60_000, performance.now() + minutes * 60_000];
  const steadyMs = STEADY_SHARE * totalMs;
  const crew = new Crew(world, WORKLOADS, seed);

  /** @param {string} name */
  async function inject(name) {
    const dice = new Dice(`${seed} ${name} ${world.journal.counts.faults[name]}`);
    async function linger() {
      await Promise.all([crew.progress(5), sleep(dice.below(1 + Math.min(LONGEST_LINGER_MS, totalMs / 40)))]);
    }
    await linger();
    tell?.(name);
    await FAULTS[name]({ world, dice, linger });
    world.journal.count(name, "faults");
  }

  async function measure() {
    await tidy(world);
    await hangUpAll(world);
    sample(world);
  }

  try {
    await crew.proven();
    for (const name of deal(new Dice(`${seed} restarts`), RESTARTS, FAULTS, end - steadyMs)) await inject(name);

    await crew.rest(measure);
    const began = performance.now();
    for (const name of deal(new Dice(`${seed} steady`), OTHERS, OTHERS, end)) {
      await inject(name);
      const due = began + world.samples.length * Math.max(steadyMs / SAMPLES, 5000);
      if (performance.now() >= due) await crew.rest(measure);
    }
    await crew.progress(10);
    await crew.rest(async () => {
      crew.dismiss();
      await measure();
    });
    world.judgesMemory = steadyMs >= STEADY_ENOUGH_MS;
  } finally {
    crew.dismiss();
  }
}
