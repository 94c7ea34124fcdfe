// Where the daemon and all that it starts live: a mount namespace with a small disk.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { appendFileSync, mkdirSync, rmSync } from "node:fs";
import { join } from "node:path";

import { ending } from "../support/daemon.js";
import { withDisk } from "../support/disk.js";
import { node } from "../support/eras.js";
import { until } from "../support/wait.js";
import { kill, namespaceOf, neighbours } from "./namespace.js";

export class Stage {
  #warden;
  #pid;
  #ballast;

  /**
   * The caller must wait for `ready`, and `close` in any case.
   * @param {string} folder Where the disk is mounted.
   * @param {number} bytes
   */
  constructor(folder, bytes) {
    mkdirSync(folder);
    const warden = node("soak/programs/warden.js");
    const [command, ...args] = [...withDisk(folder, bytes), warden.command, ...warden.args];
    // In a session of its own, so that it is still there after Ctrl-C.
    this.#warden = spawn(command, args, { detached: true, stdio: ["pipe", "pipe", "inherit"] });
    this.#pid = Number(this.#warden.pid);
    const view = `/proc/${this.#pid}/root${folder}`;
    this.#ballast = join(view, "ballast");
    /** The start of a command line whose rest runs here, as the same process. */
    this.enter = ["nsenter", `--target=${this.#pid}`, "--user", "--mount", "--preserve-credentials"];
    /** The data folder's path, from within and from the soak. */
    this.data = { inside: join(folder, "data"), outside: join(view, "data") };
  }

  async ready() {
    await Promise.race([once(this.#warden.stdout, "data"), once(this.#warden, "exit")]);
    assert.equal(ending(this.#warden), null, "the small disk could not be made");
  }

  /** Every live process that was started here, whoever its parent now is. */
  get processes() {
    return neighbours(this.#pid);
  }

  /**
   * Kills a process only if it is one of those.
   * @param {number} pid
   */
  kill(pid) {
    const namespace = namespaceOf(this.#pid);
    if (namespace && namespaceOf(pid) === namespace) kill(pid);
  }

  /** Takes the disk's last byte. */
  fill() {
    const chunk = Buffer.alloc(1 << 20);
    assert.throws(() => {
      for (;;) appendFileSync(this.#ballast, chunk);
    }, /ENOSPC/);
  }

  free() {
    rmSync(this.#ballast, { force: true });
  }

  async close() {
    this.#warden.stdin.destroy();
    await until("the warden to exit", () => ending(this.#warden) !== null);
  }
}
