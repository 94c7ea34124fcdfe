// A daemon with one real agent, which has an empty home folder, a project of its own, and the mock model.

import assert from "node:assert/strict";
import { existsSync, mkdirSync, mkdtempSync, readFileSync, realpathSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";

import { onlyPending, towline } from "./approvals.js";
import { Daemon, toPairs } from "./daemon.js";
import { Model, scripted } from "./model/index.js";
import { descendants, isRunning } from "./processes.js";
import { until } from "./wait.js";

/** @import { Step } from "./model/script.js" */
/** @import { RealAgent } from "./real-agents.js" */

/** Longer than the daemon's own `start_timeout`, which gives the better report. */
const START_MS = 70_000;
/** An agent does much of its own start only in its first turn. */
const TURN_MS = 60_000;

/**
 * @param {string} folder
 * @param {Record<string, string>} files A name that ends in a slash is a folder.
 */
export function writeFiles(folder, files) {
  for (const [name, text] of Object.entries(files)) {
    const path = join(folder, name);
    mkdirSync(name.endsWith("/") ? path : dirname(path), { recursive: true });
    if (!name.endsWith("/")) writeFileSync(path, text);
  }
}

/**
 * The variables that any program needs, and that send all else that it tries to reach to the mock, which refuses.
 * @param {string} home
 * @param {string} modelUrl
 */
export function plainEnvironment(home, modelUrl) {
  const PATH = [join(home, "../bin"), dirname(process.execPath), "/usr/bin", "/bin"].join(":");
  const proxies = { HTTP_PROXY: modelUrl, HTTPS_PROXY: modelUrl, NO_PROXY: "127.0.0.1,localhost" };
  return { PATH, HOME: home, XDG_CONFIG_HOME: join(home, ".config"), SHELL: "/bin/bash", ...proxies };
}

export class AgentRig {
  model = new Model();
  root = realpathSync(mkdtempSync(join(tmpdir(), "towline-interop-")));
  home = join(this.root, "home");
  cwd = join(this.root, "project");
  /** @type {Daemon | undefined} */
  #daemon;
  #agent;

  /**
   * Whatever `start` then does, the caller must `dispose`.
   * @param {RealAgent} agent
   */
  constructor(agent) {
    this.#agent = agent;
    writeFiles(this.root, { "home/": "", "project/": "", "bin/": "", "tmp/": "", "config/": "" });
    symlinkSync(agent.program, join(this.root, "bin", agent.command));
  }

  get daemon() {
    assert.ok(this.#daemon, "the rig has not been started");
    return this.#daemon;
  }

  /**
   * Starts the daemon, with the agent `dev` in its config.
   * @param {object} options
   * @param {string} [options.table] The agent's keys in TOML, in place of its `command`, `args` and `cwd`.
   * @param {string} [options.top] The config's keys that are in no table.
   * @param {string} [options.rest] The rest of the config.
   * @param {(modelUrl: string) => Record<string, string>} [options.files] More files in the home folder, made once the daemon is up.
   */
  async startDaemon({ table, top = "", rest = "", files }) {
    const { command, args, key } = this.#agent;
    const url = await this.model.listen();
    writeFiles(this.home, this.#agent.files(url));
    const plain = plainEnvironment(this.home, url);
    const env = { ...plain, ...this.#agent.env(url, this.home) };
    const keys = table ?? toPairs({ command, args, cwd: this.cwd }).join("\n");
    const config = join(this.root, "config/towline.toml");
    writeFileSync(config, [top, "[agents.dev]", keys, ...toPairs({ env }), rest].join("\n"));

    this.#daemon = new Daemon({ config, clearEnv: true, env: { ...plain, ...key, TMPDIR: join(this.root, "tmp") } });
    await this.#daemon.start();
    writeFiles(this.home, files?.(url) ?? {});
  }

  /**
   * Starts the daemon, and its agent `dev`, which must reach the `state`.
   * @param {Parameters<AgentRig["startDaemon"]>[0] & {state?: string}} options
   */
  async start({ state = "idle", ...options }) {
    await this.startDaemon(options);
    // The command's own patience is too short for a start on a busy machine, and it only waits.
    this.daemon.cli("agent", "start", "dev");
    await until("the agent to start", () => ["idle", "error"].includes(this.status().state), START_MS);
    const agent = this.status();
    assert.equal(agent.state, state, `${agent.error}\n${agent.stderr}`);
  }

  async dispose() {
    const tree = this.#daemon?.pid ? [...this.#daemon.processes, ...this.processes()] : [];
    try {
      if (this.#daemon?.pid) towline(this.#daemon, "agent", "stop", "dev");
      await this.#daemon?.dispose();
      await until("the agent's processes to exit", () => !tree.some(isRunning));
    } finally {
      for (const pid of tree.filter(isRunning)) process.kill(pid, "SIGKILL");
      this.model.close();
      rmSync(this.root, { recursive: true, force: true });
    }
  }

  /** The agent's processes. */
  processes() {
    const { pid } = this.status();
    return pid ? [pid, ...descendants(pid)] : [];
  }

  /**
   * @param {string[]} args
   * @returns {any[]}
   */
  list(...args) {
    return JSON.parse(towline(this.daemon, ...args, "--json")).items;
  }

  status() {
    return this.list("agent", "list")[0];
  }

  /**
   * The name under which the agent knows one of Towline's own MCP servers.
   * @param {"tools" | "towline"} server
   */
  served(server) {
    const { known, run_id } = this.status();
    return known === "codex" ? `${server}_${run_id.slice(0, 8)}` : server;
  }

  /** @param {string} name */
  exists(name) {
    return existsSync(join(this.cwd, name));
  }

  /** @param {string} name */
  read(name) {
    return readFileSync(join(this.cwd, name), "utf8");
  }

  /**
   * Sends a message that has the model take these steps, and gives its id.
   * @param {Step[]} steps
   */
  send(...steps) {
    return towline(this.daemon, "agent", "send", "--detach", "dev", scripted(...steps)).trim();
  }

  /**
   * Waits for a message's turn to end, and gives the message.
   * @param {string} id
   * @param {"done" | "dead"} [state] The one that this must leave it in.
   */
  async ended(id, state) {
    const hasEnded = (/** @type {any} */ message) => message.id === id && message.finished_at;
    const message = await until("the turn to end", () => this.list("agent", "messages").find(hasEnded), TURN_MS);
    if (state) assert.equal(message.state, state, message.reason);
    return message;
  }

  /**
   * The one approval that comes to wait.
   * @returns {Promise<any>}
   */
  async pending() {
    const isWaiting = () => {
      assert.ok(!this.list("agent", "messages")[0].finished_at, "the turn ended with nothing asked");
      return this.list("approvals").length > 0;
    };
    await until("a pending approval", isWaiting, TURN_MS);
    return onlyPending(this.daemon);
  }

  /** Approves the one approval that comes to wait, and gives it. */
  async approve() {
    const approval = await this.pending();
    towline(this.daemon, "approve", approval.id);
    return approval;
  }

  /** All that the model was last shown. */
  get shown() {
    return JSON.stringify(this.model.conversation);
  }
}
