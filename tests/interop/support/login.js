// `towline login`, and the person at the browser.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";

import { BINARY } from "./daemon.js";
import { PATIENCE_MS, until } from "./wait.js";

/**
 * Follows an issuer's redirects, with its cookies, and gives the address at the daemon to which they lead.
 * @param {string} url
 */
export async function browse(url) {
  const cookies = new Map();
  while (!new URL(url).pathname.endsWith("/oauth/callback")) {
    const response = await fetch(url, { redirect: "manual", headers: { cookie: [...cookies.values()].join("; ") } });
    for (const cookie of response.headers.getSetCookie()) cookies.set(cookie.split("=")[0], cookie.split(";")[0]);
    const location = response.headers.get("location");
    assert.ok(location, `${url} answered ${response.status}: ${await response.text()}`);
    url = new URL(location, url).href;
  }
  return url;
}

/** @typedef {(address: string, type: (line: string) => void) => Promise<unknown>} Ending */

/** @type {Ending} */
const follow = async (address) => (await fetch(address)).text();

/**
 * Runs `towline login` to its end.
 * @param {NodeJS.ProcessEnv} env It names the daemon's data folder.
 * @param {string} server
 * @param {Ending} [end] What the person does with the browser's last address.
 */
export async function login(env, server, end = follow) {
  const child = spawn(BINARY, ["login", server, "--no-browser"], { env, timeout: PATIENCE_MS });
  const closed = once(child, "close");
  const output = { stdout: "", stderr: "" };
  child.stdout.setEncoding("utf8").on("data", (text) => (output.stdout += text));
  child.stderr.setEncoding("utf8").on("data", (text) => (output.stderr += text));
  await until("a URL, or the command's end", () => output.stdout.includes("\n") || child.exitCode !== null);
  if (output.stdout.startsWith("http")) {
    await end(await browse(output.stdout.trim()), (line) => void child.stdin.write(`${line}\n`));
  }
  const [status] = await closed;
  return { status, ...output };
}

/**
 * The same for a login that must succeed.
 * @param {Parameters<typeof login>} args
 */
export async function signIn(...args) {
  const { status, stdout, stderr } = await login(...args);
  assert.equal(status, 0, stderr);
  assert.match(stdout, /Signed in to/);
  return stderr;
}
