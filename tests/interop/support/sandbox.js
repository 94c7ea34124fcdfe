// A real agent in the sandbox that the docs give it.

import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { after } from "node:test";

import { writeFiles } from "./agent-rig.js";
import { BINARY } from "./daemon.js";
import { temporaryFolder } from "./folders.js";

/** @import { RealAgent } from "./real-agents.js" */

/** No sandboxed program may see this. */
export const API_KEY = "sk-this-stays-outside-the-sandbox";

/**
 * Each agent as it is newly installed: it has an API key, and calls its maker's API, which a variable moves to the mock.
 * Nothing tells it to keep quiet, since a sandbox lets nothing else out.
 * @type {Record<string, Pick<RealAgent, "key" | "env" | "files">>}
 */
const NEWLY_INSTALLED = {
  claude: {
    key: { ANTHROPIC_API_KEY: API_KEY },
    env: (url) => ({ ANTHROPIC_BASE_URL: url }),
    files: () => ({}),
  },
  codex: {
    key: { OPENAI_API_KEY: API_KEY },
    env: (url) => ({ OPENAI_BASE_URL: `${url}/v1` }),
    files: () => ({ ".codex/config.toml": 'model = "mock"' }),
  },
  gemini: {
    key: { GEMINI_API_KEY: API_KEY },
    env: (url) => ({ GOOGLE_GEMINI_BASE_URL: url, GEMINI_CLI_TRUST_WORKSPACE: "true", GEMINI_MODEL: "gemini-2.5-flash" }),
    files: () => ({}),
  },
  opencode: {
    key: { ANTHROPIC_API_KEY: API_KEY },
    env: (url) => ({ ANTHROPIC_BASE_URL: `${url}/v1` }),
    // Unless this is heeded, opencode calls a model of its maker's. The permission is one that takes no patterns.
    files: () => ({
      ".config/opencode/opencode.json": '{"model": "anthropic/claude-sonnet-4-5", "permission": {"webfetch": "allow"}}',
    }),
  },
};

/**
 * @param {RealAgent} agent
 * @returns {RealAgent}
 */
export function newlyInstalled(agent) {
  return { ...agent, ...NEWLY_INSTALLED[agent.name] };
}

/**
 * Gives the keys of an agent's table in the example of the docs.
 * @param {RealAgent} agent
 * @param {{cwd: string}} folders
 */
export function documentedSandbox(agent, { cwd }) {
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
  writeFiles(folder, { "towline.toml": '[runners.default]\ncwd = "/usr"\nsandbox = true' });
  const { stdout } = spawnSync(BINARY, ["check", "--json", "--config", config], { encoding: "utf8" });
  return JSON.parse(stdout).warnings.find((/** @type {string} */ warning) => warning.includes("won't start")) ?? false;
}
