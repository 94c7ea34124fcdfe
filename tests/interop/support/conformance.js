// Runs the official conformance suite and reads its findings. Its exit status is not enough: warnings pass.

import { execFile } from "node:child_process";
import { existsSync, mkdtempSync, readdirSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";

import { parse } from "yaml";

/** @import { TestContext } from "node:test" */

const SUITE = join(import.meta.dirname, "../node_modules/@modelcontextprotocol/conformance");

/** @typedef {{id: string, status: string, description: string, errorMessage?: string}} Check */

/**
 * The server scenarios that count towards a revision's score.
 * @param {string} revision
 * @returns {string[]}
 */
export function scoredScenarios(revision) {
  return parse(readFileSync(join(SUITE, "requirements", `${revision}.yaml`), "utf8")).server;
}

/**
 * Runs all of a revision's scenarios, scored or not.
 * @param {TestContext} t
 * @param {string} url
 * @param {string} revision
 * @returns {Promise<{checks: Map<string, Check[]>, error: Error | null}>} The checks of each scenario that finished.
 */
export async function runSuite(t, url, revision) {
  const output = mkdtempSync(join(tmpdir(), "towline-conformance-"));
  t.after(() => rmSync(output, { recursive: true, force: true }));
  const args = [join(SUITE, "dist/index.js"), "server", "--url", url, "--requirements", revision, "-o", output];
  const error = await new Promise((resolve) => execFile(process.execPath, args, { signal: t.signal }, resolve));

  const checks = new Map();
  for (const folder of readdirSync(output)) {
    const file = join(output, folder, "checks.json");
    const scenario = folder.replace(/^server-(.+)-\d{4}-\d\d-\d\dT.+$/, "$1");
    if (existsSync(file)) checks.set(scenario, JSON.parse(readFileSync(file, "utf8")));
  }
  return { checks, error };
}

/**
 * What keeps a scenario from a clean pass: failures, warnings, skipped checks, or having checked nothing.
 * @param {Check[]} [checks]
 */
export function faults(checks = []) {
  const findings = checks.filter(({ status }) => status !== "INFO");
  if (findings.length === 0) return ["no check ran"];
  return findings
    .filter(({ status }) => status !== "SUCCESS")
    .map(({ id, status, errorMessage, description }) => `${status} ${id}: ${errorMessage ?? description}`);
}
