// The two eras of MCP: the latest revision of each, and the stdio servers that speak it.

import { join } from "node:path";

/** @typedef {"legacy" | "modern"} Era */

/** @type {Era[]} */
export const ERAS = ["legacy", "modern"];

export const REVISION = { legacy: "2025-11-25", modern: "2026-07-28" };

/** @param {string} script */
export function node(script) {
  return { command: process.execPath, args: [join(import.meta.dirname, "..", script)] };
}

/** Our own servers, which have what the conformance suite asks for. */
export const FIXTURE = { legacy: node("fixtures/legacy/stdio.js"), modern: node("fixtures/modern/stdio.js") };

/** The reference server. The newer release knows both eras, and stays in the one that it is first addressed in. */
export const EVERYTHING = {
  legacy: node("node_modules/everything-old/dist/index.js"),
  modern: node("node_modules/everything-new/dist/index.js"),
};
