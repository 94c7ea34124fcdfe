// A git repository, and the everything, filesystem and git servers that a client's config file points at it.

import { execFileSync } from "node:child_process";
import { join } from "node:path";

import { temporaryFolder } from "./folders.js";
import { PYTHON } from "./python.js";

/**
 * Gives the repository's folder, and the options of a daemon that serves the file.
 * @param {Parameters<typeof temporaryFolder>[0]} scope
 */
export function newProject(scope) {
  const folder = temporaryFolder(scope);
  execFileSync("git", ["init", "--quiet", folder], { env: { PATH: process.env.PATH } });
  const options = {
    mcpConfig: join(import.meta.dirname, "../fixtures/mcp.jsonc"),
    env: { NODE: process.execPath, MODULES: join(import.meta.dirname, "../node_modules"), PYTHON, PROJECT: folder },
  };
  return { folder, options };
}
