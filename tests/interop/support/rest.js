// The REST API, with the admin's key.

import assert from "node:assert/strict";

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
