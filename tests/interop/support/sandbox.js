// A real agent in the sandbox that the docs give it.

import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { readFileSync, symlinkSync } from "node:fs";
import { dirname, join, relative } from "node:path";
import { after } from "node:test";

import { writeFiles } from "./agent-rig.js";
import { BINARY } from "./daemon.js";
import { temporaryFolder } from "./folders.js";

/** @import { RealAgent } from "./real-agents.js" */

/** The nearest folder that holds both the agents and, unless that is the system's, Node. */
function installation() {
  let folder = join(import.meta.dirname, "../node_modules");
  if (/^\/(usr|opt)\//.test(process.execPath)) return folder;
  while (relative(folder, process.execPath).startsWith("..")) folder = dirname(folder);
  return folder;
}

/**
 * Gives the keys of an agent's table in the example of the docs, and makes the files that those name.
 * @param {RealAgent} agent
 * @param {{home: string, cwd: string}} folders
 */
export function documentedSandbox(agent, { home, cwd }) {
  symlinkSync(installation(), join(home, ".nvm"));
  writeFiles(home, { ".gitconfig": "" });
  const docs = readFileSync(join(import.meta.dirname, "../../../docs/guides/sandbox.md"), "utf8");
  const table = docs.match(new RegExp(`^\\[agents\\.${agent.name}\\]\\n((?:.+\\n)+?)(?:\\n|\`\`\`)`, "m"))?.[1];
  assert.ok(table, `docs/guides/sandbox.md has no [agents.${agent.name}]`);
  return table.replace("/srv/app", cwd);
}

/**
 * Why no sandbox can be made here, if none can.
 * @returns {string | false}
 */
export function sandboxObstacle() {
  const folder = temporaryFolder({ after });
  const config = join(folder, "towline.toml");
  writeFiles(folder, { "towline.toml": '[runners.default]\ncwd = "/usr"\nsandbox = {}' });
  const { stdout } = spawnSync(BINARY, ["check", "--json", "--config", config], { encoding: "utf8" });
  return JSON.parse(stdout).warnings.find((/** @type {string} */ warning) => warning.includes("won't start")) ?? false;
}
