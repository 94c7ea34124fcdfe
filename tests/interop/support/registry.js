// One HTTPS server with the package left-rope for npm, pip and cargo, a git repository and a plain file.
//
// It is on a loopback address that NO_PROXY does not name, so programs take it for any other host.

import { execFileSync } from "node:child_process";
import { createHash } from "node:crypto";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { createServer } from "node:https";
import { join } from "node:path";

import { writeFiles } from "./agent-rig.js";
import { temporaryFolder } from "./folders.js";
import { git, makeRepository } from "./repository.js";

/** @import { AddressInfo } from "node:net" */

const HOST = "127.0.0.2";
const WHEEL = "left_rope-1.0.0-py3-none-any.whl";

/**
 * @param {string} folder
 * @param {string} command
 * @param {string[]} args
 */
function run(folder, command, ...args) {
  execFileSync(command, args, { cwd: folder, stdio: "pipe" });
}

/**
 * @param {string} folder
 * @param {string} url
 */
function publish(folder, url) {
  writeFiles(folder, {
    "file.txt": "rope\n",
    "package/package.json": JSON.stringify({ name: "left-rope", version: "1.0.0" }),
    "package/index.js": 'module.exports = "rope";',
    "left_rope.py": 'print("rope")',
    "left_rope-1.0.0.dist-info/METADATA": "Metadata-Version: 2.1\nName: left-rope\nVersion: 1.0.0\n",
    "left_rope-1.0.0.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    "left_rope-1.0.0.dist-info/RECORD": "",
    "left-rope-1.0.0/Cargo.toml": '[package]\nname = "left-rope"\nversion = "1.0.0"\nedition = "2021"',
    "left-rope-1.0.0/src/lib.rs": "// rope\n",
  });
  run(folder, "tar", "czf", "npm.tgz", "package");
  run(folder, "tar", "czf", "crate.tgz", "left-rope-1.0.0");
  run(folder, "python3", "-m", "zipfile", "-c", WHEEL, "left_rope.py", "left_rope-1.0.0.dist-info");
  makeRepository(join(folder, "repository"), { "file.txt": "rope\n" });
  git(join(folder, "repository"), "update-server-info");

  const version = { name: "left-rope", version: "1.0.0", dist: { tarball: `${url}/npm.tgz` } };
  const cksum = createHash("sha256").update(readFileSync(join(folder, "crate.tgz"))).digest("hex");
  writeFiles(folder, {
    "npm/left-rope": JSON.stringify({ name: "left-rope", "dist-tags": { latest: "1.0.0" }, versions: { "1.0.0": version } }),
    "pypi/left-rope/index.html": `<!doctype html><a href="/${WHEEL}">${WHEEL}</a>`,
    "cargo/config.json": JSON.stringify({ dl: `${url}/crate.tgz?{crate}` }),
    "cargo/le/ft/left-rope": JSON.stringify({ name: "left-rope", vers: "1.0.0", deps: [], features: {}, cksum }),
  });
}

/** @param {{after: (hook: () => void) => void}} scope A test, or a suite's hook. */
export async function startRegistry(scope) {
  const folder = temporaryFolder(scope);
  // Through a proxy, npm checks a certificate for an address as if it were for localhost.
  const subject = ["-subj", "/CN=registry", "-addext", `subjectAltName=IP:${HOST},DNS:localhost`];
  run(folder, "openssl", "req", "-x509", "-nodes", "-newkey", "rsa:2048", ...subject, "-keyout", "key", "-out", "cert");
  const certificate = readFileSync(join(folder, "cert"), "utf8");

  const server = createServer({ cert: certificate, key: readFileSync(join(folder, "key")) }, (request, response) => {
    const path = new URL(request.url ?? "", "https://registry").pathname;
    const isPage = path.endsWith("/");
    readFile(join(folder, path, isPage ? "index.html" : "")).then(
      (content) => response.writeHead(200, { "Content-Type": isPage ? "text/html" : "text/plain" }).end(content),
      () => response.writeHead(404).end(),
    );
  });
  scope.after(() => server.close().closeAllConnections());
  await once(server.listen(0, HOST), "listening");
  const address = `${HOST}:${/** @type {AddressInfo} */ (server.address()).port}`;
  const url = `https://${address}`;
  publish(folder, url);
  return { address, url, certificate };
}
