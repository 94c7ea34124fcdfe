// The daemon under test, with its config and its API, and the knowledge of which faults are under way.

import assert from "node:assert/strict";
import { mkdirSync, mkdtempSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";

import { Daemon, toPairs } from "../support/daemon.js";
import { ERAS, node } from "../support/eras.js";
import { CutOff, hangUp, open, PATIENCE_MS, read } from "./http.js";
import { Journal } from "./journal.js";
import { Stage } from "./stage.js";

/** @import { Request } from "./http.js" */

/** What a fault can take away. `keeper` is that of a run or an agent. */
export const HARMS = /** @type {const} */ (["daemon", "server", "keeper", "disk"]);

/** @typedef {typeof HARMS[number]} Harm */

export const AGENTS = ["dev", "planner"];

const POLL_MS = 40;

/**
 * There is a server for each era, by its name.
 * @param {string} witness
 * @param {string} plans
 */
function config(witness, plans) {
  /** @param {string} name */
  function program(name) {
    const { command, args } = node(`soak/programs/${name}.js`);
    return { command, args: [...args, witness] };
  }
  return toPairs({
    servers: Object.fromEntries(ERAS.map((protocol) => [protocol, { ...program("server"), protocol }])),
    agents: Object.fromEntries(AGENTS.map((name) => [name, { ...program("agent"), attempts: 1000 }])),
    rules: [
      { on: "tool:*/gated", then: "ask" },
      { on: "run:*", when: 'args.command.contains("gated-")', then: "ask" },
    ],
    // What is left behind must go soon, or it would look like a leak.
    approvals: { hold: "100ms", expire: "60s", proposals: { "pipelock-block": { apply: `cat >> '${witness}'` } } },
    limits: { session_idle: "30s", grace: "1s" },
    prps: { dirs: [plans], routes: [{ signals: ["tr"], to: "planner" }] },
  }).join("\n");
}

export class World {
  folder = realpathSync(mkdtempSync(join(tmpdir(), "towline-soak-")));
  plans = join(this.folder, "plans");
  log = join(this.folder, "daemon.log");
  journal = new Journal(join(this.folder, "witness"));
  /** What the event feed has told so far. */
  feed = { cursor: "0", cursors: new Set(), changes: new Set() };
  /** How many descriptors the daemon had before any work. */
  baseline = 0;
  /** @type {{memory: number, descriptors: number}[]} Of one daemon, at quiet points. */
  samples = [];
  /** Whether those span enough time to tell a leak from warming up. */
  judgesMemory = false;
  /** @type {Promise<unknown>} Requests wait for this, so that none goes to a port that the daemon has let go. */
  listening = Promise.resolve();
  /** @type {Map<Harm, number>} When each harm last ended; infinite while it lasts. */
  #harmedUntil = new Map();
  #closed = false;

  /**
   * The caller must `close`, whatever `start` does.
   * @param {number} diskBytes
   */
  constructor(diskBytes) {
    const file = join(this.folder, "towline.toml");
    mkdirSync(this.plans);
    writeFileSync(file, config(this.journal.witness, this.plans));
    this.stage = new Stage(join(this.folder, "disk"), diskBytes);
    const enter = [...this.stage.enter, "sh", "-c", 'exec "$@" 2>> "$0"', this.log];
    this.daemon = new Daemon({ config: file, dataDisk: { enter, ...this.stage.data } });
  }

  async start() {
    await this.stage.ready();
    await this.daemon.start();
  }

  /** @param {{keep?: boolean}} options `keep` leaves the folder with the witness and the daemon's log. */
  async close({ keep } = {}) {
    this.#closed = true;
    hangUp();
    try {
      await this.daemon.dispose();
    } finally {
      await this.stage.close();
      if (!keep) rmSync(this.folder, { recursive: true, force: true });
    }
  }

  /**
   * @param {"SIGTERM" | "SIGKILL"} signal
   * @param {() => void} [meanwhile]
   */
  async restart(signal, meanwhile) {
    await this.harming("daemon", async () => {
      /** @type {Promise<void>} */
      const restarting = this.daemon.crashAndRestart(async () => {
        this.listening = restarting;
        meanwhile?.();
      }, signal);
      await restarting;
    });
  }

  /**
   * Excuses the failures that this harm can cause while `fault` lasts.
   * @param {Harm} harm
   * @param {() => Promise<unknown>} fault
   */
  async harming(harm, fault) {
    this.#harmedUntil.set(harm, Infinity);
    await fault();
    this.#harmedUntil.set(harm, performance.now());
  }

  /**
   * @param {number} since
   * @param {readonly Harm[]} harms
   */
  wasHarmed(since, harms) {
    return harms.some((harm) => (this.#harmedUntil.get(harm) ?? -1) >= since);
  }

  /**
   * Repeats what is safe to repeat until it gives something, also when a fault cuts it off.
   * @template T
   * @param {string} what Completes "gave up waiting for".
   * @param {() => Promise<T>} attempt
   * @returns {Promise<NonNullable<T>>}
   */
  async insist(what, attempt) {
    const deadline = performance.now() + PATIENCE_MS;
    let failure = "";
    while (performance.now() < deadline && !this.#closed) {
      const since = performance.now();
      try {
        const value = await attempt();
        if (value) return value;
      } catch (error) {
        if (!(error instanceof CutOff && this.wasHarmed(since, HARMS))) throw error;
        failure = `; it last failed with ${error.message}`;
      }
      await sleep(POLL_MS);
    }
    throw new Error(`gave up waiting for ${what}${failure}`);
  }

  /**
   * Opens a request with the admin's key.
   * @param {string} path Under `/api/v1/`.
   * @param {Request} [request]
   */
  async open(path, request) {
    await this.listening;
    const { url, headers } = this.daemon.asRunner();
    return open(`${url}/api/v1/${path}`, { ...request, headers: { ...headers, ...request?.headers } });
  }

  /**
   * The JSON of a request's answer, which must be a success or, if `orConflict`, may be a 409.
   * @param {string} path
   * @param {Request & {orConflict?: boolean}} [request]
   * @returns {Promise<any>}
   */
  async api(path, request) {
    const response = await this.open(path, request);
    const [text, status] = [await read(response), Number(response.statusCode)];
    if (status === 409 && request?.orConflict) return { conflict: text };
    assert.ok(status < 300, `${path}: ${status} ${text}`);
    return JSON.parse(text);
  }

  /**
   * Waits until what the API shows at a path passes a test, and gives it.
   * @param {string} path
   * @param {(shown: any) => unknown} test
   * @returns {Promise<any>}
   */
  async shows(path, test) {
    /** @type {unknown} */
    let shown;
    try {
      await this.insist(`${path} to pass ${test}`, async () => test((shown = await this.api(path))));
    } catch (error) {
      if (error instanceof Error) error.message += `; it showed ${JSON.stringify(shown)?.slice(0, 1000)}`;
      throw error;
    }
    return shown;
  }

  /**
   * Every item of a list.
   * @param {string} path
   * @param {Record<string, string>} [query]
   */
  async list(path, query = {}) {
    /** @type {any[]} */
    const all = [];
    for (;;) {
      const { items, next } = await this.api(`${path}?${new URLSearchParams(query)}`);
      all.push(...items);
      if (!next) return all;
      query = { ...query, cursor: next };
    }
  }
}
