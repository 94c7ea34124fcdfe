// A real agent as its user starts it, with no screen, and with the settings that `towline connect` prints.

import assert from "node:assert/strict";
import { execFile, spawnSync } from "node:child_process";
import { copyFileSync, existsSync, mkdtempSync, readFileSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";

import { plainEnvironment, writeFiles } from "./agent-rig.js";
import { onlyPending, towline } from "./approvals.js";
import { BINARY, Daemon } from "./daemon.js";
import { Model, scripted } from "./model/index.js";
import { CLAUDE, CLAUDE_BINARY, CODEX, CODEX_PROGRAM, GEMINI } from "./real-agents.js";
import { until } from "./wait.js";

/** @import { Step } from "./model/script.js" */
/** @import { RealAgent } from "./real-agents.js" */

const TURN_MS = 60_000;

/**
 * @typedef {object} HookedAgent
 * @property {RealAgent} agent
 * @property {string} client Its name for `towline connect`.
 * @property {string} shellTool The name by which its hook knows a command.
 * @property {string[]} start What takes a prompt, and by itself lets the agent do anything.
 * @property {(url: string, printed: string) => Record<string, string>} install The files in its home folder, with what
 *   `towline connect` has printed.
 */

/**
 * The MCP entry and the hook, where both are JSON.
 * @param {string} printed
 */
const twoObjects = (printed) => printed.split(/(?<=^\})\n(?=\{)/m).map((text) => JSON.parse(text));

/** @type {HookedAgent[]} */
export const HOOKED_AGENTS = [
  {
    agent: CLAUDE,
    client: "claude-code",
    shellTool: "Bash",
    start: [CLAUDE_BINARY, "-p"],
    install(_url, printed) {
      const [entry, hook] = twoObjects(printed);
      const permissions = { defaultMode: "default", allow: ["Bash", "Read", "Edit", "Write", "mcp__towline"] };
      return { ".claude.json": JSON.stringify(entry), ".claude/settings.json": JSON.stringify({ ...hook, permissions }) };
    },
  },
  {
    agent: CODEX,
    client: "codex",
    shellTool: "Bash",
    start: [process.execPath, CODEX_PROGRAM, "exec", "--skip-git-repo-check", "--sandbox", "danger-full-access"],
    install(url, printed) {
      const unasked = printed.replace("[mcp_servers.towline]", '$&\ndefault_tools_approval_mode = "approve"');
      return { ".codex/config.toml": `${CODEX.files(url)[".codex/config.toml"]}\n${unasked}` };
    },
  },
  {
    agent: GEMINI,
    client: "gemini",
    shellTool: "run_shell_command",
    start: [process.execPath, GEMINI.program, "--yolo", "-p"],
    install(url, printed) {
      const settings = JSON.parse(GEMINI.files(url)[".gemini/settings.json"] ?? "");
      return { ".gemini/settings.json": JSON.stringify(Object.assign(settings, ...twoObjects(printed))) };
    },
  },
];

/**
 * What `towline connect` prints for a user with this home folder.
 * @param {Daemon} daemon
 * @param {string} client
 * @param {string} home
 * @param {string} [binary]
 */
export function connect(daemon, client, home, binary = BINARY) {
  const env = { ...daemon.stdio().env, HOME: home };
  const { status, stdout, stderr } = spawnSync(binary, ["connect", client], { env, encoding: "utf8" });
  assert.equal(status, 0, stderr);
  return stdout;
}

export class HandRig {
  model = new Model();
  root = realpathSync(mkdtempSync(join(tmpdir(), "towline-interop-")));
  home = join(this.root, "home");
  cwd = join(this.root, "project");
  daemon = new Daemon({ config: join(this.root, "config/towline.toml") });
  /** The copy of Towline that the hook runs. */
  binary = join(this.root, "towline");
  #hooked;
  #url = "";
  #ending = new AbortController();
  #isRunning = false;

  /**
   * Whatever `start` then does, the caller must `dispose`.
   * @param {HookedAgent} hooked
   */
  constructor(hooked) {
    this.#hooked = hooked;
    writeFiles(this.root, { "home/": "", "project/": "", "tmp/": "", "config/": "" });
  }

  /**
   * Starts the daemon, and connects the agent to it.
   * @param {string} config
   */
  async start(config) {
    this.#url = await this.model.listen();
    writeFileSync(join(this.root, "config/towline.toml"), config);
    await this.daemon.start();
    copyFileSync(BINARY, this.binary);
    const printed = connect(this.daemon, this.#hooked.client, this.home, this.binary);
    writeFiles(this.home, this.#hooked.install(this.#url, printed));
  }

  async dispose() {
    this.#ending.abort();
    try {
      await until("the agent to exit", () => !this.#isRunning);
      await this.daemon.dispose();
    } finally {
      this.model.close();
      rmSync(this.root, { recursive: true, force: true });
    }
  }

  /**
   * Starts the agent, has its model take these steps, and waits for it to exit.
   * @param {Step[]} steps
   */
  async run(...steps) {
    const { agent, start } = this.#hooked;
    const [program = "", ...args] = start;
    const plain = plainEnvironment(this.home, this.#url);
    const env = { ...plain, ...agent.key, ...agent.env(this.#url, this.home), TMPDIR: join(this.root, "tmp") };
    const options = { cwd: this.cwd, env, timeout: TURN_MS, signal: this.#ending.signal };
    const running = promisify(execFile)(program, [...args, scripted(...steps)], options);
    this.#isRunning = true;
    running.child.on("close", () => (this.#isRunning = false));
    running.child.stdin?.end();
    await running;
  }

  /**
   * @param {string[]} args
   * @returns {any[]}
   */
  list(...args) {
    return JSON.parse(towline(this.daemon, ...args, "--json")).items;
  }

  /**
   * The one approval that comes to wait while the agent runs.
   * @returns {Promise<any>}
   */
  async pending() {
    const isWaiting = () => {
      assert.ok(this.#isRunning, `the agent exited with nothing asked: ${this.shown.slice(-1000)}`);
      return this.list("approvals").length > 0;
    };
    await until("a pending approval", isWaiting, TURN_MS);
    return onlyPending(this.daemon);
  }

  /** @param {string} name */
  exists(name) {
    return existsSync(join(this.cwd, name));
  }

  /** @param {string} name */
  read(name) {
    return readFileSync(join(this.cwd, name), "utf8");
  }

  /** All that the model was last shown. */
  get shown() {
    return JSON.stringify(this.model.conversation);
  }
}
