// Tells the soak's processes from all others by their mount namespace, which no fork, `setsid` or death of a parent
// changes.

import { readdirSync, readlinkSync } from "node:fs";

/**
 * Empty if the process has just gone, or is out of reach.
 * @param {string} path
 */
export function readLink(path) {
  try {
    return readlinkSync(path);
  } catch {
    return "";
  }
}

/** @param {number} pid */
export const namespaceOf = (pid) => readLink(`/proc/${pid}/ns/mnt`);

/**
 * The other live processes in the namespace of this one. None once it has ended.
 * @param {number} pid
 */
export function neighbours(pid) {
  const namespace = namespaceOf(pid);
  const others = readdirSync("/proc")
    .map(Number)
    .filter((other) => other && other !== pid);
  return namespace ? others.filter((other) => namespaceOf(other) === namespace) : [];
}

/**
 * Sends SIGKILL, unless the process has just gone.
 * @param {number} pid
 */
export function kill(pid) {
  try {
    process.kill(pid, "SIGKILL");
  } catch (error) {
    if (/** @type {NodeJS.ErrnoException} */ (error).code !== "ESRCH") throw error;
  }
}
