// TLS from certificate files.

import assert from "node:assert/strict";
import { execFileSync, spawnSync } from "node:child_process";
import { once } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import { get } from "node:https";
import { join } from "node:path";
import { test } from "node:test";

import { towline } from "./support/approvals.js";
import { BINARY, Daemon } from "./support/daemon.js";
import { temporaryFolder } from "./support/folders.js";

test("a reload takes a new certificate and refuses a broken one, and the command line works throughout", async (t) => {
  const folder = temporaryFolder(t);
  const [cert, key] = [join(folder, "cert.pem"), join(folder, "key.pem")];
  const renew = () => {
    const subject = ["-subj", "/CN=towline", "-addext", "subjectAltName=IP:127.0.0.1"];
    const files = ["-keyout", key, "-out", cert];
    execFileSync("openssl", ["req", "-x509", "-nodes", "-newkey", "rsa:2048", ...subject, ...files], { stdio: "pipe" });
    return readFileSync(cert, "utf8");
  };
  const first = renew();
  const daemon = await Daemon.forTest(t, { tls: { cert, key } });
  const status = async (ca, more) => {
    const request = get(`${daemon.url}/api/v1/events`, {
      ca,
      agent: false,
      headers: { ...daemon.asRunner().headers, ...more },
    });
    const [response] = await once(request, more ? "upgrade" : "response");
    response.socket.destroy();
    return response.statusCode;
  };
  const handshake = {
    connection: "upgrade",
    upgrade: "websocket",
    "sec-websocket-version": "13",
    "sec-websocket-key": "A".repeat(22) + "==",
  };
  assert.deepEqual([await status(first), await status(first, { ...handshake, origin: daemon.url })], [200, 101]);

  const env = { TOWLINE_URL: daemon.url, TOWLINE_TOKEN: "any", SSL_CERT_FILE: cert };
  assert.match(spawnSync(BINARY, ["status"], { env, encoding: "utf8" }).stderr, /not trusted.*CA:FALSE/);

  const second = renew();
  towline(daemon, "reload");
  await assert.rejects(status(first), /self-signed|signature/);
  writeFileSync(cert, first);
  assert.match(daemon.cli("reload").stderr, /key.pem: this key can't be used with/);
  assert.equal(await status(second), 200);
  assert.match(towline(daemon, "pair"), /^https:/);

  renew();
  const client = join(folder, "mcp.json");
  writeFileSync(client, JSON.stringify({ mcpServers: { added: { command: "true" } } }));
  assert.match(towline(daemon, "import", client), /towline reload/);
  assert.match(towline(daemon, "connect", "cursor"), /"http:\/\/127\.0\.0\.1:/);
});
