// A real Towline daemon on a free loopback port, in a temporary folder, untouched by the user's own settings.

import assert from "node:assert/strict";
import { spawn, spawnSync } from "node:child_process";
import { chownSync, copyFileSync, existsSync, mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";

import { withDisk } from "./disk.js";
import { descendants, isRunning } from "./processes.js";
import { PATIENCE_MS, until } from "./wait.js";

/** @import { ChildProcess } from "node:child_process" */
/** @import { TestContext } from "node:test" */

export const BINARY = resolve(process.env.TOWLINE_BIN ?? join(import.meta.dirname, "../../../target/debug/towline"));

const LOG_CHARACTERS = 8000;

/**
 * @typedef {object} Server A `[servers.NAME]` table.
 * @property {string} command
 * @property {string[]} args
 * @property {"shared" | "client"} [isolation]
 * @property {"auto" | "legacy" | "modern"} [protocol]
 */

/**
 * A `[servers.NAME]` table that names a URL.
 * @typedef {{url: string, oauth?: object}} RemoteServer
 */

/**
 * A `[bridge.TYPE]` table.
 * @typedef {{tool: string, arguments?: string | Record<string, unknown>}} Bridge
 */

/**
 * A `[runners.NAME]` table.
 * @typedef {{command: string, args: string[]} | {url: string, headers?: Record<string, string>}} Runner
 */

/**
 * An `[agents.NAME]` table.
 * @typedef {{command: string, args: string[], cwd: string, role?: string, env?: Record<string, string>, inherit_env?: boolean}} Agent
 */

/**
 * @typedef {object} Options
 * @property {Record<string, Server | RemoteServer>} [servers] Written to a config file.
 * @property {Record<string, Bridge>} [bridge] Written to the same file.
 * @property {Record<string, Runner>} [runners] Written to the same file.
 * @property {Record<string, Agent>} [agents] Written to the same file.
 * @property {{on: string, when?: string, then: "allow" | "ask" | "deny"}[]} [rules] Written to the same file.
 * @property {{hold?: string, expire?: string, proposals?: object}} [approvals] Written to the same file.
 * @property {{dirs: string[]} & Record<string, unknown>} [prps] Written to the same file.
 * @property {object} [jwt] Written to the same file.
 * @property {{cert: string, key: string}} [tls] Written to the same file.
 * @property {object} [traces] Written to the same file.
 * @property {Record<string, string | number>} [limits] Written to the same file.
 * @property {string} [config] A config file that exists, in place of all of the above.
 * @property {string} [mcpConfig] Given as `--mcp-config`.
 * @property {Record<string, string>} [env] More variables for the daemon.
 * @property {boolean} [clearEnv] The daemon gets `env` alone, and none of the test's own variables.
 * @property {Server} [only] Given as `-- COMMAND`.
 * @property {boolean | "run"} [noAuth] A string is given as `--no-auth=STRING`.
 * @property {number} [runsDisk] The size in bytes of a disk for the runs' logs, which only the daemon sees.
 * @property {{enter: string[], inside: string, outside: string}} [dataDisk] A data folder in another mount namespace:
 *   the command that enters that, and the folder's path from within and from here.
 * @property {string[]} [wrapper] A command that sets the scene, and then becomes the command that follows it.
 * @property {number} [uid] The user and the group that the daemon runs as. That needs root.
 * @property {number} [memory] The most bytes that the daemon can allocate. Its children inherit that as a soft limit.
 */

/**
 * JSON's strings are valid TOML too.
 * @param {unknown} value
 * @returns {string}
 */
function toValue(value) {
  if (Array.isArray(value)) return `[${value.map(toValue).join(", ")}]`;
  return typeof value === "object" ? `{ ${toPairs(value).join(", ")} }` : JSON.stringify(value);
}

/**
 * @param {unknown} value
 * @returns {string[]} A `key = value` for each of its members.
 */
export function toPairs(value) {
  return Object.entries(value ?? {}).map(([key, member]) => `${key} = ${toValue(member)}`);
}

/** @param {Record<string, Record<string, object> | undefined>} sections */
function toToml(sections) {
  const lines = Object.entries(sections).flatMap(([section, tables]) =>
    Object.entries(tables ?? {}).flatMap(([name, table]) => [`[${section}.${name}]`, ...toPairs(table)]),
  );
  return `${lines.join("\n")}\n`;
}

/** @param {ChildProcess} child */
export function ending(child) {
  return child.signalCode ?? child.exitCode;
}

export class Daemon {
  #folder = mkdtempSync(join(tmpdir(), "towline-interop-"));
  #data = join(this.#folder, "data");
  #configHome = join(this.#folder, "config");
  /** @type {string[]} A command that sets the scene and then becomes the daemon. */
  #wrapper = [];
  #binary = BINARY;
  #args = ["serve", "--data-dir", this.#data];
  /** @type {ChildProcess | undefined} */
  #child;
  #log = "";
  #url = "";
  #env;
  #clearEnv;

  /**
   * Prepares the folder. Whatever `start` then does, the caller must `dispose`.
   * @param {Options} options
   */
  constructor({
    rules = [],
    approvals,
    prps,
    jwt,
    tls,
    traces,
    limits,
    config,
    mcpConfig,
    env,
    clearEnv,
    only,
    noAuth,
    runsDisk,
    dataDisk,
    wrapper = [],
    uid,
    memory,
    ...sections
  }) {
    this.#env = env;
    this.#clearEnv = clearEnv;
    this.#wrapper = [...wrapper];
    mkdirSync(this.#configHome);
    if (uid !== undefined) {
      // That user may be unable to reach the build folder.
      this.#binary = join(this.#folder, "towline");
      copyFileSync(BINARY, this.#binary);
      chownSync(this.#folder, uid, uid);
      this.#wrapper.push("setpriv", `--reuid=${uid}`, `--regid=${uid}`, "--clear-groups");
    }
    if (runsDisk) {
      const runs = join(this.#data, "runs");
      mkdirSync(runs, { recursive: true, mode: 0o700 });
      this.#wrapper = withDisk(runs, runsDisk);
    }
    if (dataDisk) {
      this.#wrapper = [...dataDisk.enter];
      this.#data = dataDisk.outside;
      this.#args = ["serve", "--data-dir", dataDisk.inside];
    }
    // That caps address space, over which the allocator would otherwise spread its threads' pages.
    if (memory) this.#wrapper.push("env", "MIMALLOC_ARENA_RESERVE=32MiB", "prlimit", `--data=${memory}:`);
    if (noAuth) this.#args.push(noAuth === true ? "--no-auth" : `--no-auth=${noAuth}`);
    const tables = Object.entries({ approvals, prps, jwt, tls, traces, limits }).filter(([, table]) => table);
    if (Object.values(sections).some(Boolean) || rules.length || tables.length) {
      assert.equal(config, undefined, "a daemon has one config file");
      config = join(this.#folder, "towline.toml");
      const gate = rules.flatMap((rule) => ["[[rules]]", ...toPairs(rule)]);
      gate.push(...tables.flatMap(([name, table]) => [`[${name}]`, ...toPairs(table)]));
      writeFileSync(config, toToml(sections) + gate.join("\n"));
    }
    if (config) this.#args.push("--config", config);
    if (mcpConfig) this.#args.push("--mcp-config", mcpConfig);
    if (only) this.#args.push("--", only.command, ...only.args);
  }

  /**
   * Starts a daemon that lasts as long as one test.
   * @param {TestContext} t
   * @param {Options} options
   */
  static async forTest(t, options) {
    const daemon = new Daemon(options);
    t.after(() => {
      daemon.explainFailure(t);
      return daemon.dispose();
    });
    await daemon.start();
    return daemon;
  }

  /** @param {string} [listen] */
  async start(listen = "127.0.0.1:0") {
    assert.ok(existsSync(BINARY), `${BINARY} is missing: run cargo build, or set TOWLINE_BIN`);
    const urlFile = join(this.#data, "url");
    rmSync(urlFile, { force: true });

    const inherited = Object.entries(this.#clearEnv ? {} : process.env).filter(([name]) => !name.startsWith("TOWLINE_"));
    const env = { ...Object.fromEntries(inherited), ...this.#env, XDG_CONFIG_HOME: this.#configHome };
    const [command = BINARY, ...args] = [...this.#wrapper, this.#binary, ...this.#args.toSpliced(1, 0, "--listen", listen)];
    const child = spawn(command, args, { env, stdio: ["ignore", "pipe", "pipe"] });
    this.#child = child;
    for (const stream of [child.stdout, child.stderr]) {
      stream.setEncoding("utf8").on("data", (text) => (this.#log = (this.#log + text).slice(-LOG_CHARACTERS)));
    }

    this.#url = await until("the daemon to listen", () => {
      assert.equal(ending(child), null, `the daemon ended with ${ending(child)}:\n${this.#log}`);
      return existsSync(urlFile) ? readFileSync(urlFile, "utf8").trim() : "";
    });
  }

  /**
   * Fails unless the daemon takes its servers with it and, after SIGTERM, exits cleanly.
   * @param {"SIGTERM" | "SIGKILL"} signal
   */
  async stop(signal = "SIGTERM") {
    const child = this.#child;
    this.#child = undefined;
    if (!child?.pid) return;
    const tree = ending(child) === null ? descendants(child.pid) : [];
    child.kill(signal);
    try {
      await until("the daemon to exit", () => ending(child) !== null);
      await until("the daemon's servers to exit", () => !tree.some(isRunning));
    } finally {
      child.kill("SIGKILL");
      for (const pid of tree.filter(isRunning)) process.kill(pid, "SIGKILL");
    }
    const expected = signal === "SIGKILL" ? signal : 0;
    assert.equal(ending(child), expected, `the daemon ended with ${ending(child)}:\n${this.#log}`);
  }

  /**
   * Kills the daemon alone, so that its runs go on, and starts another at the same address.
   * @param {() => Promise<void>} [meanwhile]
   * @param {"SIGTERM" | "SIGKILL"} [signal]
   */
  async crashAndRestart(meanwhile, signal = "SIGKILL") {
    const child = this.#child;
    assert.ok(child, "the daemon is not running");
    child.kill(signal);
    await until("the daemon to exit", () => ending(child) !== null);
    await meanwhile?.();
    await this.start(new URL(this.#url).host);
  }

  async dispose() {
    try {
      await this.stop();
    } finally {
      rmSync(this.#folder, { recursive: true, force: true });
    }
  }

  /**
   * Adds the end of the daemon's output to the report of a test that has just failed.
   * @param {TestContext} t
   */
  explainFailure(t) {
    // Node's type declarations lack `passed`.
    if (!Reflect.get(t, "passed")) t.diagnostic(`the daemon's output:\n${this.#log}`);
    this.#log = "";
  }

  get url() {
    return this.#url;
  }

  /** The end of what the daemon has printed. */
  get log() {
    return this.#log;
  }

  get pid() {
    return this.#child?.pid;
  }

  /** The processes below the daemon that have not ended. */
  get processes() {
    return this.#child?.pid ? descendants(this.#child.pid).filter(isRunning) : [];
  }

  /** How another daemon uses this one as a remote runner. */
  asRunner() {
    const key = readFileSync(join(this.#data, "admin.token"), "utf8").trim();
    return { url: this.#url, headers: { Authorization: `Bearer ${key}` } };
  }

  /**
   * Runs a `towline` command against this daemon, to its end.
   * @param {string[]} args
   */
  cli(...args) {
    const { env } = this.stdio();
    return spawnSync(BINARY, args, { env, encoding: "utf8", timeout: PATIENCE_MS, maxBuffer: 16 << 20 });
  }

  /**
   * How a client reaches a server over HTTP, with the agent's key.
   * @param {string} [server] Left out for `/mcp`.
   */
  http(server) {
    const key = readFileSync(join(this.#data, "agent.token"), "utf8").trim();
    return { url: `${this.#url}/mcp${server ? `/${server}` : ""}`, key };
  }

  /**
   * The same over a WebSocket.
   * @param {string} [server] Left out for `/mcp`.
   */
  websocket(server) {
    const { url, key } = this.http(server);
    return { url: url.replace(/^http/, "ws"), key };
  }

  /** How an app reaches the typed messages, with the agent's key. */
  typed() {
    const { url, key } = this.websocket();
    return { url: new URL("/ws", url).href, key };
  }

  /**
   * How a client that only launches commands reaches a server.
   * @param {string} [server] Left out for `/mcp`.
   */
  stdio(server) {
    return {
      command: BINARY,
      args: server ? ["stdio", server] : ["stdio"],
      env: { TOWLINE_DATA_DIR: this.#data, XDG_CONFIG_HOME: this.#configHome },
    };
  }
}
