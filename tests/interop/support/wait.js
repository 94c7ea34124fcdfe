// Bounded waiting.

import { setTimeout as sleep } from "node:timers/promises";

export const PATIENCE_MS = 20_000;

/**
 * Polls until `probe` gives something truthy, and returns that.
 * @template T
 * @param {string} what Completes "gave up waiting for".
 * @param {() => T | Promise<T>} probe
 * @param {number} [patienceMs]
 * @returns {Promise<NonNullable<T>>}
 */
export async function until(what, probe, patienceMs = PATIENCE_MS) {
  const deadline = performance.now() + patienceMs;
  for (;;) {
    const value = await probe();
    if (value) return value;
    if (performance.now() > deadline) throw new Error(`gave up waiting for ${what}`);
    await sleep(10);
  }
}
