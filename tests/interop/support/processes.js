// What Linux tells about the processes that a test started. Elsewhere a process seems to have no descendants.

import { globSync, readFileSync } from "node:fs";

/**
 * Empty if the process has just gone.
 * @param {string} path
 */
export function readProc(path) {
  try {
    return readFileSync(path, "utf8");
  } catch {
    return "";
  }
}

/**
 * @param {number} pid
 * @returns {number[]}
 */
export function descendants(pid) {
  const children = globSync(`/proc/${pid}/task/*/children`).flatMap((path) => readProc(path).match(/\d+/g) ?? []);
  return children.map(Number).flatMap((child) => [child, ...descendants(child)]);
}

/**
 * A zombie counts as gone: in a container there may be nobody to reap it.
 * @param {number} pid
 */
export function isRunning(pid) {
  return /^State:\s+[^ZX\s]/m.test(readProc(`/proc/${pid}/status`));
}
