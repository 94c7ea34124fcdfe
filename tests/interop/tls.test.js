// TLS from certificate files.

import assert from "node:assert/strict";
import { execFileSync, spawnSync } from "node:child_process";
import { once } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import { get } from "node:https";
import { connect } from "node:net";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { test } from "node:test";

import { towline } from "./support/approvals.js";
import { BINARY, Daemon } from "./support/daemon.js";
import { temporaryFolder } from "./support/folders.js";

/**
 * Writes a new self-signed certificate and its key, and gives the certificate.
 * @param {string} cert
 * @param {string} key
 */
function certify(cert, key) {
  const subject = ["-subj", "/CN=towline", "-addext", "subjectAltName=IP:127.0.0.1"];
  const files = ["-keyout", key, "-out", cert];
  execFileSync("openssl", ["req", "-x509", "-nodes", "-newkey", "rsa:2048", ...subject, ...files], { stdio: "pipe" });
  return readFileSync(cert, "utf8");
}

test("plain HTTP that a proxy on this machine forwards is refused, unless the proxy is trusted", async (t) => {
  const folder = temporaryFolder(t);
  const [cert, key, config] = ["cert.pem", "key.pem", "towline.toml"].map((name) => join(folder, name));
  certify(cert, key);
  const settings = `allowed_hosts = ["box.example.net"]\n[tls]\ncert = "${cert}"\nkey = "${key}"\n`;
  writeFileSync(config, settings);
  const daemon = await Daemon.forTest(t, { config });
  /** @param {string} rest The request from its version on. */
  const send = (rest) => {
    const socket = connect(Number(new URL(daemon.url).port), "127.0.0.1");
    const token = `authorization: Bearer ${daemon.http().key}`;
    socket.write(`GET /api/v1/tools ${rest}\r\n${token}\r\nconnection: close\r\n\r\n`);
    return text(socket);
  };
  const direct = "HTTP/1.1\r\nhost: 127.0.0.1";
  const forwarded = [
    `${direct}\r\nx-forwarded-for: 192.0.2.7`,
    `${direct}\r\nx-forwarded-proto: https`,
    `${direct}\r\nforwarded: for=192.0.2.7`,
    `${direct}\r\nvia: 1.1 proxy`,
    "HTTP/1.1\r\nhost: box.example.net",
    "HTTP/1.0\r\nhost: 127.0.0.1",
  ];
  assert.match(await send(direct), /^\S+ 200/);
  for (const request of forwarded) assert.match(await send(request), /^\S+ 400.*trusted_proxies/s, request);

  writeFileSync(config, `trusted_proxies = ["127.0.0.1"]\n${settings}`);
  towline(daemon, "reload");
  for (const request of forwarded) assert.match(await send(request), /^\S+ 200/, request);
});

test("a reload takes a new certificate and refuses a broken one, and the command line works throughout", async (t) => {
  const folder = temporaryFolder(t);
  const [cert, key] = [join(folder, "cert.pem"), join(folder, "key.pem")];
  const renew = () => certify(cert, key);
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
