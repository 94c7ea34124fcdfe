// An app that speaks typed messages over the WebSocket that Node shares with browsers.

import assert from "node:assert/strict";

import { until } from "./wait.js";

/** @import { TestContext } from "node:test" */

/** @typedef {{type: string} & Record<string, unknown>} Message */

/** The types that tell of a request without answering it. */
const INTERIM = ["progress", "system"];

/**
 * Connects for as long as the test lasts, and takes the greeting.
 * @param {TestContext} t
 * @param {{url: string, key: string}} route
 */
export async function connectApp(t, { url, key }) {
  const socket = new WebSocket(url, [`bearer.${key}`]);
  t.after(() => socket.close());
  /** @type {Message[]} All that has come since the greeting. */
  const received = [];
  socket.onmessage = ({ data }) => received.push(JSON.parse(data));

  const greeting = await until("the greeting", () => received.shift());
  assert.deepEqual([greeting.type, greeting.status], ["connection", "connected"]);

  /**
   * Sends a message, and gives the next reply or error that has its `id`, or like it has none.
   * @param {Message} message
   */
  function request(message) {
    const start = received.length;
    socket.send(JSON.stringify(message));
    return until(`the reply to ${message.type}`, () =>
      received.slice(start).find(({ id, type }) => id === message.id && !INTERIM.includes(type)),
    );
  }

  return { received, request };
}
