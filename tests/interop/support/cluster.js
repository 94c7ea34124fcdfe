// Several daemons as one Towline: a PostgreSQL, nodes and nginx, all on loopback and in one temporary folder. Each keeps
// its port through a restart.

import assert from "node:assert/strict";
import { execFile, execFileSync, spawn } from "node:child_process";
import { randomInt } from "node:crypto";
import { once } from "node:events";
import { chmodSync, chownSync, existsSync, mkdirSync, mkdtempSync, readFileSync } from "node:fs";
import { realpathSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";

import { BINARY, ending, toPairs } from "./daemon.js";
import { Door } from "./door.js";
import { node } from "./eras.js";
import { descendants, isRunning } from "./processes.js";
import { PATIENCE_MS, until } from "./wait.js";

/** @import { TestContext } from "node:test" */
/** @import { Keys } from "./door.js" */

const NGINX_EXAMPLE = join(import.meta.dirname, "../../../deploy/nginx/towline.conf");

/** Every node has it, so it outlives any that is retired. */
const ADMIN_TOKEN = "the-admin-token-of-every-node";

const LOG_CHARACTERS = 6000;

/** @type {Set<number>} */
const portsGiven = new Set();

/** Picks from below the range that the kernel hands out, so that no connection takes it while its owner is down. */
async function freePort() {
  for (;;) {
    const port = randomInt(20_000, 32_000);
    if (portsGiven.has(port)) continue;
    portsGiven.add(port);
    const server = createServer().listen(port, "127.0.0.1");
    const [problem] = await once(server, "listening").catch((error) => [error]);
    if (problem?.code === "EADDRINUSE") continue;
    assert.ifError(problem);
    await once(server.close(), "close");
    return port;
  }
}

/**
 * Tells a process from a later one with its id. Undefined once it has gone.
 * @param {number} pid
 */
function startTime(pid) {
  try {
    return readFileSync(`/proc/${pid}/stat`, "utf8").split(") ").at(-1)?.split(" ")[19];
  } catch {
    return undefined;
  }
}

/** A child process, and the end of its output. */
class Program {
  log = "";

  /**
   * @param {string} command
   * @param {string[]} args
   * @param {import("node:child_process").SpawnOptions} [options]
   */
  constructor(command, args, options) {
    this.child = spawn(command, args, { ...options, stdio: ["ignore", "pipe", "pipe"] });
    this.child.on("error", (error) => (this.log += `${error.message}\n`));
    for (const stream of [this.child.stdout, this.child.stderr]) {
      stream?.setEncoding("utf8").on("data", (text) => (this.log = (this.log + text).slice(-LOG_CHARACTERS)));
    }
  }

  get running() {
    return ending(this.child) === null;
  }

  /** @param {() => Promise<unknown>} probe Fails, or gives something falsy, until the program serves. */
  async ready(probe) {
    await until(`${this.child.spawnfile} to be ready`, () => {
      assert.ok(this.running, `${this.child.spawnfile} ended with ${ending(this.child)}:\n${this.log}`);
      return probe().catch(() => false);
    });
  }

  /**
   * Gives its exit code, or the signal that ended it.
   * @param {NodeJS.Signals} signal
   */
  async end(signal) {
    this.child.kill(signal);
    await until(`${this.child.spawnfile} to exit`, () => !this.running);
    return ending(this.child);
  }
}

class Postgres {
  #options;
  #port;
  /** @type {Program | undefined} */
  program;

  /**
   * @param {string} folder
   * @param {number} port
   */
  constructor(folder, port) {
    mkdirSync(folder, { mode: 0o700 });
    // PostgreSQL refuses to run as root.
    const id = (/** @type {string} */ flag) => Number(execFileSync("id", [flag, "nobody"]));
    const owner = process.getuid?.() === 0 ? { uid: id("-u"), gid: id("-g") } : undefined;
    if (owner) chownSync(folder, owner.uid, owner.gid);
    this.#options = { cwd: folder, ...owner };
    this.#port = String(port);
    this.url = `postgres://towline@127.0.0.1:${port}/postgres`;
  }

  /** @param {string} name */
  static #path(name) {
    assert.ok(process.env.POSTGRES_BIN, "POSTGRES_BIN is not set: run this under scripts/with-postgres");
    return join(process.env.POSTGRES_BIN, name);
  }

  /**
   * @param {string} name
   * @param {string} flags Separated by spaces.
   * @param {string[]} more
   */
  #run(name, flags, ...more) {
    const options = { ...this.#options, timeout: PATIENCE_MS };
    return promisify(execFile)(Postgres.#path(name), [...flags.split(" "), ...more], options);
  }

  /**
   * Gives the rows, as lines.
   * @param {string} sql
   */
  async query(sql) {
    return (await this.#run("psql", `--no-psqlrc --tuples-only --no-align --dbname ${this.url} --command`, sql)).stdout;
  }

  async start() {
    if (!existsSync(join(this.#options.cwd, "data"))) {
      await this.#run("initdb", "--pgdata data --username towline --auth trust --encoding UTF8 --no-locale --no-sync");
    }
    // Only processes crash here, never the machine, so a commit needs no sync to last.
    const args = `-D data -h 127.0.0.1 -p ${this.#port} -c unix_socket_directories= -c fsync=off`;
    this.program = new Program(Postgres.#path("postgres"), args.split(" "), this.#options);
    await this.program.ready(() => this.#run("pg_isready", `--dbname ${this.url}`));
  }

  /** An immediate shutdown, after which it has to recover from its log. */
  async crash() {
    await this.program?.end("SIGQUIT");
  }
}

class Node extends Door {
  /** @type {Map<number, string | undefined>} What it had started when it went down, with their start times. */
  #left = new Map();
  #folder;
  #env;
  /** @type {Program | undefined} */
  program;
  id = "";
  frozen = false;

  /**
   * @param {string} folder
   * @param {number} port
   * @param {Keys} key
   */
  constructor(folder, port, key) {
    super(port, key);
    mkdirSync(folder);
    this.#folder = folder;
    this.data = join(folder, "data");
    const inherited = Object.entries(process.env).filter(([name]) => !name.startsWith("TOWLINE_"));
    const config = join(folder, "towline.toml");
    const own = {
      XDG_CONFIG_HOME: folder,
      TOWLINE_DATA_DIR: this.data,
      TOWLINE_CONFIG: config,
      TOWLINE_ADMIN_TOKEN: ADMIN_TOKEN,
    };
    this.#env = { ...Object.fromEntries(inherited), ...own };
  }

  /** @param {object} config */
  configure(config) {
    writeFileSync(this.#env.TOWLINE_CONFIG, toPairs({ ...config, listen: this.host }).join("\n"));
  }

  /**
   * Callers with no key may use tools, since the conformance suite sends none.
   * @param {string} [binary]
   */
  async start(binary = BINARY) {
    assert.ok(existsSync(binary), `${binary} is missing: run cargo build, or set TOWLINE_BIN`);
    this.program = new Program(binary, ["serve", "--no-auth"], { env: this.#env, cwd: this.#folder });
    await this.program.ready(() => this.text("GET", "/readyz", { key: "" }));
    this.id = (await this.get("status", { key: this.adminKey })).node;
  }

  /** @param {string} name */
  ownKey(name) {
    return readFileSync(join(this.data, `${name}.token`), "utf8").trim();
  }

  get adminKey() {
    return this.ownKey("admin");
  }

  /** What this node has started and has not ended, also before a restart. */
  get processes() {
    const daemon = this.program?.running && this.program.child.pid;
    const left = [...this.#left].filter(([pid, time]) => time && startTime(pid) === time).map(([pid]) => pid);
    const all = [...(daemon ? descendants(daemon) : []), ...left, ...left.flatMap(descendants)];
    return [...new Set(all)].filter(isRunning);
  }

  #remember() {
    this.#left = new Map(this.processes.map((pid) => [pid, startTime(pid)]));
  }

  freeze() {
    this.program?.child.kill("SIGSTOP");
    this.frozen = true;
    this.#remember();
  }

  thaw() {
    this.program?.child.kill("SIGCONT");
    this.frozen = false;
  }

  /** Fails unless the daemon exits cleanly. Its runs go on. */
  async stop() {
    this.#remember();
    assert.equal(await this.program?.end("SIGTERM"), 0, this.program?.log);
  }

  /** Kills the daemon alone, so that its runs go on. */
  async kill() {
    this.freeze();
    await this.program?.end("SIGKILL");
    this.frozen = false;
  }

  /** Kills the daemon and all that it started, as the loss of its machine would. */
  async powerOff() {
    await this.kill();
    await until("a node's processes to end", () => {
      this.#remember();
      for (const pid of this.#left.keys()) {
        try {
          process.kill(pid, "SIGKILL");
        } catch (error) {
          assert.ok(!isRunning(pid), String(error));
        }
      }
      return this.#left.size === 0;
    });
  }

  /**
   * Runs a `towline` command on this node's data folder, to its end.
   * @param {string[]} args
   * @returns {Promise<{status: unknown, stdout: string, stderr: string}>}
   */
  cli(...args) {
    return new Promise((resolve) => {
      execFile(BINARY, args, { env: this.#env, timeout: PATIENCE_MS }, (error, stdout, stderr) =>
        resolve({ status: error ? (error.code ?? error.signal) : 0, stdout, stderr }),
      );
    });
  }

  /**
   * The same for a command that must succeed. Gives its output.
   * @param {string[]} args
   */
  async towline(...args) {
    const { status, stdout, stderr } = await this.cli(...args);
    assert.equal(status, 0, `towline ${args.join(" ")}: ${stdout}${stderr}`);
    return stdout;
  }
}

class Balancer extends Door {
  /** @type {Program | undefined} */
  program;

  /**
   * Serves the example from `deploy/`, with only its addresses changed.
   * @param {string} folder
   * @param {Node[]} nodes
   */
  async start(folder, nodes) {
    let site = readFileSync(NGINX_EXAMPLE, "utf8");
    const changes = nodes.map(({ host }, at) => [`10.0.0.${at + 1}:8003`, host]);
    for (const [from, to] of [["listen 80;", `listen ${this.host};`], ...changes]) {
      assert.ok(site.includes(from), `${NGINX_EXAMPLE} lacks ${from}`);
      site = site.replace(from, to);
    }
    const temporary = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map((use) => `${use}_temp_path ${use};`);
    // One process takes the nodes strictly in turn, and stays the user who owns the folder.
    const user = process.getuid?.() === 0 ? "user root;" : "";
    const main = `daemon off; master_process off; ${user} pid nginx.pid; error_log stderr; events {}`;
    mkdirSync(folder);
    writeFileSync(join(folder, "nginx.conf"), `${main} http { access_log off; ${temporary.join(" ")}\n${site}}\n`);
    this.program = new Program("nginx", ["-e", "stderr", "-p", folder, "-c", "nginx.conf"]);
    await this.program.ready(() => this.text("GET", "/readyz"));
  }
}

export class Cluster {
  agentKey = "";
  folder = realpathSync(mkdtempSync(join(tmpdir(), "towline-cluster-")));

  /**
   * Prepares the folder. Whatever `start` then does, the caller must `dispose`.
   * @param {number[]} ports
   */
  constructor([database, balancer, ...nodes]) {
    // The database's user has to pass through.
    chmodSync(this.folder, 0o711);
    /** @type {Keys} */
    const key = (name) => (name === "admin" ? ADMIN_TOKEN : this.agentKey);
    this.postgres = new Postgres(join(this.folder, "postgres"), database);
    this.balancer = new Balancer(balancer, key);
    /** @type {Node[]} */
    this.nodes = nodes.map((port, at) => new Node(join(this.folder, `node-${at}`), port, key));
  }

  static async create() {
    return new Cluster(await Promise.all(Array.from({ length: 5 }, freePort)));
  }

  /**
   * A cluster, not yet started, that lasts as long as one test.
   * @param {TestContext} t
   */
  static async forTest(t) {
    const cluster = await Cluster.create();
    t.after(() => {
      cluster.explainFailure(t);
      return cluster.dispose();
    });
    return cluster;
  }

  /** @param {{cluster?: object} & Record<string, unknown>} settings More keys for the config of every node. */
  async start(settings) {
    const config = {
      database: this.postgres.url,
      public_url: this.balancer.url,
      trusted_proxies: ["127.0.0.1"],
      ...settings,
      cluster: { lease: "2s", ...settings.cluster },
    };
    await this.postgres.start();
    for (const node of this.nodes) node.configure(config);
    // All at once, so that they race to set the database up and to take the agents.
    await Promise.all(this.nodes.map((node) => node.start()));
    this.agentKey = (await this.nodes[0].post("keys", { name: "caller", role: "agent" })).token;
    await this.balancer.start(join(this.folder, "nginx"), this.nodes);
  }

  /**
   * Waits until `witness` sees `node` in that state.
   * @param {Door} witness
   * @param {Node} node
   * @param {"up" | "unreachable" | "retired"} state
   */
  async sees(witness, node, state) {
    await until(`the node at ${node.host} to be ${state}`, async () =>
      (await witness.list("nodes")).some((each) => each.id === node.id && each.state === state),
    );
  }

  /** Brings back whatever is down, and waits until all is well. */
  async mend() {
    if (!this.postgres.program?.running) await this.postgres.start();
    for (const node of this.nodes) {
      if (node.frozen) await node.kill();
      if (!node.program?.running) await node.start();
      await node.program?.ready(() => node.list("nodes"));
    }
    for (const node of this.nodes) await this.sees(node, node, "up");
  }

  /**
   * A new, empty file that runs, tools and agents append to.
   * @param {string} name
   */
  ledger(name) {
    const file = join(this.folder, name);
    writeFileSync(file, "");
    const [server, agent] = [node("fixtures/ledger.js"), node("fixtures/agent.js")];
    return {
      file,
      /** Its tool `append` writes here. */
      server: { ...server, args: [...server.args, file] },
      /** All that it is sent is written here. */
      agent: { command: "/bin/sh", args: ["-c", 'tee -a "$0" | "$@"', file, agent.command, ...agent.args] },
      count: (/** @type {string} */ text) => readFileSync(file, "utf8").split(text).length - 1,
    };
  }

  /**
   * Adds the end of each program's output to the report of a test that has just failed.
   * @param {TestContext} t
   */
  explainFailure(t) {
    const parts = { ...this.nodes, postgres: this.postgres, nginx: this.balancer };
    for (const [name, { program }] of Object.entries(/** @type {Record<string, any>} */ (parts))) {
      // Node's type declarations lack `passed`.
      if (program?.log && !Reflect.get(t, "passed")) t.diagnostic(`the output of ${name}:\n${program.log}`);
      if (program) program.log = "";
    }
  }

  async dispose() {
    const nodes = this.nodes.map((node) => node.powerOff());
    const endings = await Promise.allSettled([...nodes, this.balancer.program?.end("SIGKILL"), this.postgres.crash()]);
    rmSync(this.folder, { recursive: true, force: true });
    for (const each of endings) if (each.status === "rejected") throw each.reason;
  }
}
