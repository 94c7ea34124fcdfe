// A small disk that needs no root: a tmpfs in a user and mount namespace, which goes with its last process.

import { spawnSync } from "node:child_process";
import { tmpdir } from "node:os";

/**
 * The start of a command line. The rest runs as the same process, and sees an empty disk at `folder`.
 * @param {string} folder
 * @param {number} bytes
 * @returns {[string, ...string[]]}
 */
export function withDisk(folder, bytes) {
  const script = `mount -t tmpfs -o size=${bytes},mode=700 tmpfs "$0" && exec "$@"`;
  return ["unshare", "--user", "--map-root-user", "--mount", "sh", "-c", script, folder];
}

/** Why this machine can't make such a disk, or false if it can. */
export function whyNoDisk() {
  const [command, ...args] = withDisk(tmpdir(), 4096);
  const { status, error, stderr } = spawnSync(command, [...args, "true"], { encoding: "utf8" });
  return status !== 0 && `no tmpfs in a user namespace here: ${error?.message ?? stderr.trim()}`;
}
