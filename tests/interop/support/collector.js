// A collector of traces, which decodes them with OpenTelemetry's own Python package.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import { createInterface } from "node:readline";

import { PYTHON } from "./python.js";
import { until } from "./wait.js";

/** @import { TestContext } from "node:test" */

/**
 * @typedef {object} Span
 * @property {string} name
 * @property {string} kind
 * @property {string} trace
 * @property {string} id
 * @property {string} parent Empty for the first of a trace.
 * @property {string} status
 * @property {Record<string, unknown>} attributes
 * @property {Record<string, unknown>} resource
 * @property {string} whole Every field of it, as text.
 */

/**
 * Starts one that lasts as long as the test, unless it is stopped sooner.
 * @param {TestContext} t
 */
export async function collect(t) {
  const child = spawn(PYTHON, [join(import.meta.dirname, "collector.py")], { stdio: ["pipe", "pipe", "inherit"] });
  const closed = once(child, "close");
  async function stop() {
    child.kill();
    await closed;
  }
  t.after(stop);

  /** @type {string[]} */
  const lines = [];
  createInterface(child.stdout).on("line", (line) => lines.push(line));
  const endpoint = await until("the collector to listen", () => lines[0]);
  /** @returns {Span[]} */
  const spans = () => lines.slice(1).map((line) => JSON.parse(line));
  /** @param {string} trace */
  const spanOf = (trace) => until(`a span of the trace ${trace}`, () => spans().find((span) => span.trace === trace));
  return { endpoint, spans, spanOf, stop };
}
