// Runs the official conformance suite and reads its findings. Its exit status is not enough: warnings pass.

import { execFile } from "node:child_process";
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";

import { parse } from "yaml";

import { temporaryFolder } from "./folders.js";

/** @import { TestContext } from "node:test" */
/** @import { Era } from "./eras.js" */

const SUITE = join(import.meta.dirname, "../node_modules/@modelcontextprotocol/conformance");

/** @typedef {{id: string, name: string, status: string, description: string, errorMessage?: string}} Check */

/**
 * The scenarios that count towards a revision's score.
 * @param {string} revision
 * @param {"server" | "client"} [leg] Which side they test.
 * @returns {string[]}
 */
export function scoredScenarios(revision, leg = "server") {
  return parse(readFileSync(join(SUITE, "requirements", `${revision}.yaml`), "utf8"))[leg];
}

/**
 * Gives the checks of each scenario that finished.
 * @param {TestContext} t
 * @param {string[]} args
 * @returns {Promise<{checks: Map<string, Check[]>, error: Error | null}>}
 */
async function run(t, args) {
  const output = temporaryFolder(t);
  const command = ["--import", import.meta.resolve("./loopback.js"), join(SUITE, "dist/index.js"), ...args];
  // With this variable, a client command that uses `node:test` would report in the runner's binary format.
  const options = { signal: t.signal, env: { ...process.env, NODE_TEST_CONTEXT: undefined } };
  const error = await new Promise((done) => execFile(process.execPath, [...command, "-o", output], options, done));

  const checks = new Map();
  for (const folder of readdirSync(output, { encoding: "utf8", recursive: true })) {
    const file = join(output, folder, "checks.json");
    const scenario = folder.replace(/^(?:server-)?(.+)-\d{4}-\d\d-\d\dT.+$/, "$1");
    if (existsSync(file)) checks.set(scenario, JSON.parse(readFileSync(file, "utf8")));
  }
  return { checks, error };
}

/**
 * Runs all of a revision's server scenarios, scored or not.
 * @param {TestContext} t
 * @param {string} url
 * @param {string} revision
 */
export function runSuite(t, url, revision) {
  return run(t, ["server", "--url", url, "--requirements", revision]);
}

/**
 * Runs one client scenario, with Towline as the client of the scenario's server.
 * @param {TestContext} t
 * @param {string} scenario
 * @param {string | undefined} revision The scenario of an extension takes none.
 * @param {Era} era That of the client which calls through Towline.
 */
export async function runClientScenario(t, scenario, revision, era) {
  // The suite gives this to a shell.
  const command = `exec "${process.execPath}" "${join(import.meta.dirname, "scenario-client.js")}" ${era}`;
  const args = ["client", "--command", command, "--scenario", scenario];
  if (revision) args.push("--spec-version", revision);
  const { checks, error } = await run(t, args);
  return { checks: checks.get(scenario), error };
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
