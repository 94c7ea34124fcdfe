// Git repositories for tasks.

import { execFileSync } from "node:child_process";

import { writeFiles } from "./agent-rig.js";

/**
 * Runs git, untouched by the user's own settings, and gives its output.
 * @param {string} folder
 * @param {string[]} args
 */
export function git(folder, ...args) {
  const env = { PATH: process.env.PATH, GIT_CONFIG_NOSYSTEM: "1" };
  return execFileSync("git", args, { cwd: folder, env, encoding: "utf8", stdio: "pipe" }).trim();
}

/**
 * Makes a repository whose branch `main` has these files.
 * @param {string} folder
 * @param {Record<string, string>} files
 */
export function makeRepository(folder, files) {
  writeFiles(folder, files);
  git(folder, "init", "--initial-branch", "main");
  git(folder, "config", "user.name", "Tester");
  git(folder, "config", "user.email", "tester@example.com");
  git(folder, "add", ".");
  git(folder, "commit", "-m", "Begin");
}
