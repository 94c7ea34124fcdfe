// The REST API, with the admin's key.

import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";

import { PATIENCE_MS } from "./wait.js";

/** @import { Daemon } from "./daemon.js" */

/**
 * Sends a request that must succeed, and gives the JSON of its answer.
 * @param {Daemon} daemon
 * @param {string} path Under `/api/v1/`.
 * @param {object} [body]
 * @returns {Promise<any>}
 */
export async function post(daemon, path, body = {}) {
  const { url, headers } = daemon.asRunner();
  const response = await fetch(`${url}/api/v1/${path}`, {
    method: "POST",
    headers: { ...headers, "content-type": "application/json", connection: "close" },
    body: JSON.stringify(body),
    signal: AbortSignal.timeout(PATIENCE_MS),
  });
  const text = await response.text();
  assert.ok(response.ok, `POST ${path}: ${response.status} ${text}`);
  return JSON.parse(text);
}

/**
 * Like `until`, for a probe that has to ask the daemon.
 * @template T
 * @param {string} what Completes "gave up waiting for".
 * @param {() => Promise<T>} probe
 * @returns {Promise<NonNullable<T>>}
 */
export async function eventually(what, probe) {
  const deadline = performance.now() + PATIENCE_MS;
  for (;;) {
    const value = await probe();
    if (value) return value;
    if (performance.now() > deadline) throw new Error(`gave up waiting for ${what}`);
    await sleep(25);
  }
}
