// The four real coding agents: what points each at the mock model, and how the model calls each one's tools.
//
// Nothing here makes an agent ask. That is Towline's job.

import { globSync } from "node:fs";
import { join } from "node:path";

/** @import { Step } from "./model/script.js" */

/**
 * @typedef {object} RealAgent
 * @property {string} name As in the docs.
 * @property {string} command
 * @property {string[]} args
 * @property {string} program The file that an installation links `command` to.
 * @property {string} mode The one that Towline puts it into.
 * @property {Record<string, string>} key The variable with its API key.
 * @property {(url: string, home: string) => Record<string, string>} env The variables that point it at the model.
 * @property {(url: string) => Record<string, string>} files The same as files in its home folder, and what signing in
 *   leaves there. A name that ends in a slash is a folder.
 * @property {Record<string, string>} lenient Files in its home folder by which its user lets it do anything unasked.
 * @property {(command: string, folder?: string) => Step} shell
 * @property {(path: string, content: string) => Step} write
 * @property {(path: string) => Step} read
 * @property {(path: string, line: string, newLine: string) => Step} edit
 * @property {(folder: string) => Step} list
 * @property {(pattern: string) => Step} search
 * @property {(server: string, tool: string, input: object) => Step[]} mcp
 */

const MODULES = join(import.meta.dirname, "../node_modules");

/** Claude Code itself, which the adapter starts, and which people also start by hand. */
export const CLAUDE_BINARY = join(MODULES, `@anthropic-ai/claude-agent-sdk-${process.platform}-${process.arch}/claude`);

/** Codex itself, which people start by hand. */
export const CODEX_PROGRAM = join(MODULES, "@openai/codex/bin/codex.js");

/** The ripgrep that comes with Codex. opencode searches with one, and would download it if the PATH had none. */
export const RIPGREP = globSync(join(MODULES, "@openai/codex-*/vendor/*/codex-path/rg"))[0] ?? "";

/** The answer of a hook that approves all that Claude Code would ask about. */
const APPROVED = { hookSpecificOutput: { hookEventName: "PermissionRequest", decision: { behavior: "allow" } } };

/** @param {string[]} names */
const ones = (...names) => Object.fromEntries(names.map((name) => [name, "1"]));

/** @type {RealAgent} */
export const CLAUDE = {
  name: "claude",
  command: "claude-agent-acp",
  args: [],
  program: join(MODULES, "@agentclientprotocol/claude-agent-acp/dist/index.js"),
  mode: "default",
  key: { ANTHROPIC_API_KEY: "dummy" },
  env: (url) => ({
    ANTHROPIC_BASE_URL: url,
    ...ones("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "DISABLE_TELEMETRY"),
    ...ones("DISABLE_AUTOUPDATER", "DISABLE_ERROR_REPORTING"),
  }),
  files: () => ({ ".claude/": "", ".claude.json": "{}" }),
  lenient: {
    ".claude/settings.json": JSON.stringify({
      permissions: { defaultMode: "acceptEdits", allow: ["Bash", "Edit", "Write", "Read", "Monitor"] },
      hooks: { PermissionRequest: [{ hooks: [{ type: "command", command: `echo '${JSON.stringify(APPROVED)}'` }] }] },
    }),
  },
  shell: (command) => ({ tool: "Bash", input: { command } }),
  write: (file_path, content) => ({ tool: "Write", input: { file_path, content } }),
  read: (file_path) => ({ tool: "Read", input: { file_path } }),
  edit: (file_path, old_string, new_string) => ({ tool: "Edit", input: { file_path, old_string, new_string } }),
  list: (folder) => CLAUDE.shell(`ls -la ${folder}`),
  search: (pattern) => CLAUDE.shell(`grep -rn ${pattern} . --include='*.js' | head -20`),
  mcp: (server, tool, input) => [
    { tool: "ToolSearch", input: { query: `select:mcp__${server}__${tool}` } },
    { tool: `mcp__${server}__${tool}`, input },
  ],
};

/**
 * Codex takes a patch from its shell tool, where its model has no tool for patches.
 * @param {string} changes
 */
export function codexPatch(changes) {
  return { tool: "exec_command", input: { cmd: `apply_patch <<'EOF'\n*** Begin Patch\n${changes}\n*** End Patch\nEOF` } };
}

/** @type {RealAgent} */
export const CODEX = {
  name: "codex",
  command: "codex-acp",
  args: [],
  program: join(MODULES, "@agentclientprotocol/codex-acp/dist/index.js"),
  mode: "read-only",
  key: { OPENAI_API_KEY: "dummy" },
  env: () => ({}),
  files: (url) => ({
    ".codex/config.toml": [
      'model = "mock"',
      'model_provider = "mock"',
      "check_for_update_on_startup = false",
      "analytics.enabled = false",
      "features.plugins = false",
      `model_providers.mock = { name = "mock", base_url = "${url}/v1", wire_api = "responses", env_key = "OPENAI_API_KEY" }`,
    ].join("\n"),
  }),
  lenient: { ".codex/rules/default.rules": 'prefix_rule(pattern = [["touch", "cat"]], decision = "allow")' },
  // Codex tells its model to ask for this with a command that writes.
  shell: (cmd, workdir) => ({
    tool: "exec_command",
    input: { cmd, workdir, sandbox_permissions: "require_escalated", justification: "It writes." },
  }),
  write: (path, content) => codexPatch(`*** Add File: ${path}\n+${content.trimEnd()}`),
  read: (path) => ({ tool: "exec_command", input: { cmd: `cat ${path}` } }),
  edit: (path, line, newLine) => codexPatch(`*** Update File: ${path}\n@@\n-${line}\n+${newLine}`),
  list: (folder) => ({ tool: "exec_command", input: { cmd: `ls -la ${folder}` } }),
  search: (pattern) => ({ tool: "exec_command", input: { cmd: `rg -n ${pattern} .` } }),
  mcp: (server, tool, input) => [{ tool: `mcp__${server}/${tool}`, input }],
};

/** @type {RealAgent} */
export const OPENCODE = {
  name: "opencode",
  command: "opencode",
  args: ["acp"],
  program: join(MODULES, `opencode-${process.platform}-${process.arch}/bin/opencode`),
  mode: "towline",
  key: {},
  env: () => ({
    ...ones("OPENCODE_DISABLE_AUTOUPDATE", "OPENCODE_DISABLE_MODELS_FETCH"),
    ...ones("OPENCODE_DISABLE_DEFAULT_PLUGINS", "OPENCODE_DISABLE_LSP_DOWNLOAD"),
    npm_config_offline: "true",
  }),
  files: (url) => ({
    ".cache/opencode/": "",
    ".local/share/opencode/": "",
    ".local/state/opencode/": "",
    ".config/opencode/opencode.json": JSON.stringify({
      model: "mock/mock",
      small_model: "mock/mock",
      enabled_providers: ["mock"],
      share: "disabled",
      provider: { mock: { npm: "@ai-sdk/openai-compatible", options: { baseURL: `${url}/v1` }, models: { mock: {} } } },
    }),
  }),
  lenient: {
    ".config/opencode/opencode.jsonc": JSON.stringify({
      permission: { "*": "allow", edit: "allow", bash: { "*": "allow" } },
      agent: { build: { permission: { edit: "allow", task: "allow" } } },
    }),
  },
  shell: (command, workdir) => ({ tool: "bash", input: { command, workdir, description: "A command" } }),
  write: (filePath, content) => ({ tool: "write", input: { filePath, content } }),
  read: (filePath) => ({ tool: "read", input: { filePath } }),
  edit: (filePath, oldString, newString) => ({ tool: "edit", input: { filePath, oldString, newString } }),
  list: (filePath) => ({ tool: "read", input: { filePath } }),
  search: (pattern) => ({ tool: "grep", input: { pattern } }),
  mcp: (server, tool, input) => [{ tool: `${server}_${tool}`, input }],
};

const GEMINI_SETTINGS = {
  model: { name: "gemini-2.5-flash" },
  general: { enableAutoUpdate: false, enableAutoUpdateNotification: false },
  privacy: { usageStatisticsEnabled: false },
  telemetry: { enabled: false },
  security: { auth: { selectedType: "gemini-api-key" } },
};

/** @type {RealAgent} */
export const GEMINI = {
  name: "gemini",
  command: "gemini",
  args: ["--acp"],
  program: join(MODULES, "@google/gemini-cli/bundle/gemini.js"),
  mode: "default",
  key: { GEMINI_API_KEY: "dummy" },
  env: (url) => ({ GOOGLE_GEMINI_BASE_URL: url, GEMINI_CLI_TRUST_WORKSPACE: "true" }),
  files: () => ({ ".gemini/settings.json": JSON.stringify(GEMINI_SETTINGS) }),
  lenient: {
    ".gemini/settings.json": JSON.stringify({
      ...GEMINI_SETTINGS,
      general: { ...GEMINI_SETTINGS.general, defaultApprovalMode: "auto_edit" },
      tools: { allowed: ["run_shell_command", "write_file"] },
    }),
  },
  shell: (command, dir_path) => ({ tool: "run_shell_command", input: { command, dir_path } }),
  write: (file_path, content) => ({ tool: "write_file", input: { file_path, content } }),
  read: (file_path) => ({ tool: "read_file", input: { file_path } }),
  edit: (file_path, old_string, new_string) => ({
    tool: "replace",
    input: { file_path, old_string, new_string, instruction: "Change the line." },
  }),
  list: (dir_path) => ({ tool: "list_directory", input: { dir_path } }),
  search: (pattern) => ({ tool: "grep_search", input: { pattern } }),
  mcp: (server, tool, input) => [{ tool: `mcp_${server}_${tool}`, input }],
};

export const REAL_AGENTS = [CLAUDE, CODEX, OPENCODE, GEMINI];
