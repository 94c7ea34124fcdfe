// Workers that repeat their workloads until they are told to rest.

import { setTimeout as sleep } from "node:timers/promises";

import { until } from "../support/wait.js";
import { Dice } from "./dice.js";
import { CutOff, PATIENCE_MS } from "./http.js";

/** @import { Harm, World } from "./world.js" */

/** @typedef {(job: {world: World, dice: Dice}) => Promise<void>} Work */

/**
 * @typedef {object} Workload
 * @property {Work[]} works Done in turn.
 * @property {number} workers
 * @property {number} pauseMs The mean pause after each.
 * @property {readonly Harm[]} excuses What may cut one off.
 */

/**
 * Like `Promise.all`, but it leaves nothing going on when one fails, and a `CutOff` hides no other failure.
 * @param {Promise<unknown>[]} promises
 */
export async function together(promises) {
  const endings = await Promise.allSettled(promises);
  const errors = endings.flatMap((ending) => (ending.status === "rejected" ? [ending.reason] : []));
  if (errors.length) throw errors.find((error) => !(error instanceof CutOff)) ?? errors[0];
}

export class Crew {
  #world;
  #working = true;
  #resting = false;
  #busy = 0;
  #ended = 0;
  /** @type {Set<Work>} What has yet to succeed. */
  #unproven;

  /**
   * @param {World} world
   * @param {Record<string, Workload>} workloads
   * @param {string} seed
   */
  constructor(world, workloads, seed) {
    this.#world = world;
    this.#unproven = new Set(Object.values(workloads).flatMap(({ works }) => works));
    for (const [name, workload] of Object.entries(workloads)) {
      for (let worker = 0; worker < workload.workers; worker++) this.#work(name, workload, worker, seed);
    }
  }

  /**
   * @param {string} name
   * @param {Workload} workload
   * @param {number} worker
   * @param {string} seed
   */
  async #work(name, { works, workers, pauseMs, excuses }, worker, seed) {
    const world = this.#world;
    for (let turn = worker; this.#working; turn += workers) {
      const [work, dice] = [works[turn % works.length], new Dice(`${seed} ${name} ${turn}`)];
      const [since, pause] = [performance.now(), dice.below(2 * pauseMs)];
      this.#busy++;
      try {
        await work({ world, dice });
        this.#unproven.delete(work);
      } catch (error) {
        if (error instanceof CutOff && world.wasHarmed(since, excuses)) world.journal.count("cut off by a fault");
        else world.journal.breach("served", `${name}: ${error}`);
      }
      world.journal.took(name, performance.now() - since);
      this.#busy--;
      this.#ended++;
      do await sleep(pause + 10);
      while (this.#resting && this.#working);
    }
  }

  /**
   * Waits until this many more pieces of work have ended, well or not.
   * @param {number} pieces
   */
  async progress(pieces) {
    const goal = this.#ended + pieces;
    await until("more work to end", () => this.#ended >= goal, PATIENCE_MS);
  }

  /** Waits until every kind of work has succeeded. */
  async proven() {
    const broken = () => this.#world.journal.breaches.length > 0;
    await until("every kind of work to succeed", () => this.#unproven.size === 0 || broken(), PATIENCE_MS);
  }

  /**
   * Lets the work under way end, and begins none until `meanwhile` is over.
   * @param {() => Promise<unknown>} meanwhile
   */
  async rest(meanwhile) {
    this.#resting = true;
    await until("the work under way to end", () => this.#busy === 0, 2 * PATIENCE_MS);
    await meanwhile();
    this.#resting = false;
  }

  /** Begins no more work. */
  dismiss() {
    this.#working = false;
  }
}
