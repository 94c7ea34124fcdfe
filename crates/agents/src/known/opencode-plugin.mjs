// The plugin that makes opencode ask Towline about every tool call. What the user's config denies stays denied.

import { spawn } from "node:child_process";
import { resolve } from "node:path";
import { text } from "node:stream/consumers";

/** @typedef {Record<string, string | Record<string, string>>} Permissions An effect, or one for each pattern, by tool. */
/** @typedef {{mode?: string, description?: string, disable?: boolean, permission?: Permissions | string}} Agent */
/** @typedef {{permission?: Permissions | string, agent?: Record<string, Agent>, default_agent?: string, mcp?: object}} Config */
/** @typedef {{input: number, output: number, reasoning: number, cache: {read: number, write: number}}} Tokens */

/**
 * These tools ask through Towline's hook. opencode's own question about a read names no file, and it asks none about
 * shell text in which it finds no command, such as `> file`.
 */
const HOOKED = ["bash", "read", "grep", "glob"];

/** Towline's own MCP servers, which take the place of any of the same name. Their tools meet its rules anyway. */
const OWN_SERVERS = ["tools", "towline"];

/** opencode need not ask about these. Each request names its paths, whether they are in the project or not. */
const UNASKED = [...HOOKED, ...OWN_SERVERS.map((name) => `${name}_*`), "external_directory", "todowrite", "invalid"];

/**
 * The patterns for the tools of other servers whose names begin as those of Towline's tools do, such as `tools_extra`.
 * @param {Config} config
 */
function lookalikes(config) {
  const names = Object.keys(config.mcp ?? {}).map((name) => name.replace(/[^\w-]/g, "_"));
  return names.filter((name) => OWN_SERVERS.some((own) => name.startsWith(`${own}_`))).map((name) => `${name}_*`);
}

/**
 * The user's permissions, with "ask" in place of "allow".
 * @param {Permissions | string} [given]
 * @returns {Record<string, Record<string, string>>}
 */
function tightened(given = {}) {
  /** @type {Record<string, Record<string, string>>} */
  const result = {};
  for (const [tool, rule] of Object.entries(typeof given === "string" ? { "*": given } : given)) {
    // The defaults stand in for this one.
    if (tool === "*" && rule !== "deny" && typeof rule === "string") continue;
    const patterns = Object.entries(typeof rule === "string" ? { "*": rule } : rule);
    const allowed = UNASKED.includes(tool) ? "allow" : "ask";
    result[tool] = Object.fromEntries(patterns.map(([pattern, effect]) => [pattern, effect === "allow" ? allowed : effect]));
  }
  return result;
}

/**
 * The user's permissions after the defaults. The last rule that matches decides.
 * @param {Record<string, Record<string, string>>} own
 * @param {string[]} asked Patterns for tools that must ask, though `UNASKED` covers them.
 * @returns {Record<string, Record<string, string>>}
 */
function withDefaults(own, asked) {
  if (own["*"]) return { ...own, "*": { "*": "ask", ...own["*"] } };
  /** @type {Record<string, Record<string, string>>} */
  const result = { "*": { "*": "ask" } };
  for (const tool of UNASKED) result[tool] = { "*": "allow" };
  for (const tool of asked) result[tool] = { "*": "ask" };
  for (const [tool, patterns] of Object.entries(own)) result[tool] = { ...result[tool], ...patterns };
  return result;
}

/**
 * Some tools, such as `todowrite`, take only an effect. With patterns there, opencode can't read its config back, and so
 * ignores the model that its user has chosen.
 * @param {[string, Record<string, string>][]} rules
 * @returns {Permissions}
 */
function withBareEffects(rules) {
  const bare = (/** @type {Record<string, string>} */ patterns) => (Object.keys(patterns).join() === "*" ? patterns["*"] : patterns);
  return Object.fromEntries(rules.map(([tool, patterns]) => [tool, bare(patterns)]));
}

/**
 * Throws unless Towline allows the tool call.
 * @param {object} event
 */
async function askTowline(event) {
  const hook = spawn(process.env.TOWLINE_BINARY ?? "towline", ["hook", "agent"], { stdio: ["pipe", "ignore", "pipe"] });
  const exited = new Promise((done, failed) => {
    hook.on("close", done).on("error", failed);
    hook.stdin.on("error", failed);
  });
  hook.stdin.end(JSON.stringify(event));
  const [code, reason] = await Promise.all([exited, text(hook.stderr)]);
  if (code !== 0) throw new Error(reason.trim() || "Towline could not be asked.");
}

/**
 * Tells Towline what one call of the model took. opencode reports only at a turn's end, and then only the last call's tokens.
 * @param {{tokens: Tokens, cost: number}} call
 */
function reportUsage({ tokens: { input, output, reasoning, cache }, cost }) {
  const usage = { inputTokens: input + cache.read + cache.write, outputTokens: output + reasoning, cost };
  process.stdout.write(`${JSON.stringify({ jsonrpc: "2.0", method: "_towline/usage", params: usage })}\n`);
}

/** @param {{directory: string}} project */
export async function Towline({ directory }) {
  return {
    /** @param {Config} config */
    async config(config) {
      const usual = config.agent?.[config.default_agent ?? "build"];
      // A subagent's questions don't reach the client, and the others are tools that only opencode's own screen serves.
      const denied = { task: "deny", question: "deny", plan_enter: "deny", plan_exit: "deny" };
      const permission = Object.entries(tightened(usual?.permission)).filter(([tool]) => !(tool in denied));
      config.permission = withBareEffects(Object.entries(withDefaults(tightened(config.permission), lookalikes(config))));
      config.agent = {
        ...config.agent,
        towline: {
          ...usual,
          mode: "primary",
          description: "Asks Towline before each tool call.",
          disable: false,
          permission: { ...withBareEffects(permission), ...denied },
        },
      };
    },

    /** @param {{event: {type: string, properties: {part?: {type: string, tokens: Tokens, cost: number}}}}} input */
    async event({ event: { type, properties } }) {
      if (type === "message.part.updated" && properties.part?.type === "step-finish") reportUsage(properties.part);
    },

    /**
     * Towline set this variable for opencode's own installs, and not for its commands.
     * @param {unknown} _call
     * @param {{env: Record<string, string | undefined>}} shell
     */
    async "shell.env"(_call, { env }) {
      if (process.env.npm_config_fetch_retries === "0") env.npm_config_fetch_retries = undefined;
    },

    /**
     * @param {{tool: string, callID: string}} call
     * @param {{args: {workdir?: string}}} input
     */
    async "tool.execute.before"({ tool, callID }, { args }) {
      if (!HOOKED.includes(tool)) return;
      const cwd = tool === "bash" ? resolve(directory, args.workdir ?? "") : directory;
      await askTowline({ tool_name: tool, tool_input: args, tool_use_id: callID, cwd });
    },
  };
}
