// JWTs, by a shared secret and from an issuer.

import assert from "node:assert/strict";
import { once } from "node:events";
import { test } from "node:test";

import { Client, ClientCredentialsProvider, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";

import { towline } from "./support/approvals.js";
import { Daemon } from "./support/daemon.js";
import { FIXTURE } from "./support/eras.js";
import { inSeconds, newSigner, startIssuer, token } from "./support/issuer.js";

const SECRET = { alg: "HS256", key: "a secret that is long enough for the purpose" };
const servers = { a: FIXTURE.legacy, b: FIXTURE.legacy };

const get = (daemon, bearer, path = "/api/v1/status") =>
  fetch(daemon.url + path, { headers: { authorization: `Bearer ${bearer}` } });

async function assertRefused(daemon, cases) {
  for (const [why, bearer] of cases) {
    const response = await get(daemon, bearer);
    assert.equal(response.status, 401, String(why));
    assert.match(response.headers.get("www-authenticate"), /error="invalid_token"/);
    assert.match((await response.json()).detail, why);
  }
}

/** Resolves once the socket is open, with its closing code to come. */
async function follow(daemon, bearer) {
  const socket = new WebSocket(`${daemon.url.replace("http", "ws")}/api/v1/events`, `bearer.${bearer}`);
  await once(socket, "open");
  return { closed: once(socket, "close").then(([{ code }]) => code) };
}

test("API_SECRET takes HS256 tokens that are in their time and for this daemon, and no child sees it", async (t) => {
  const daemon = await Daemon.forTest(t, { env: { API_SECRET: SECRET.key } });
  assert.equal((await get(daemon, token(SECRET, { scope: "openid read", aud: daemon.url }))).status, 200);
  assert.equal((await get(daemon, token(SECRET, {}), "/api/v1/tools")).status, 200);
  assert.equal((await get(daemon, token(SECRET, {}))).status, 403);
  await assertRefused(daemon, [
    [/expired/, token(SECRET, { exp: inSeconds(-1) })],
    [/lacks the claim exp/, token(SECRET, { exp: undefined })],
    [/lacks the claim sub/, token(SECRET, { sub: undefined })],
    [/nbf/, token(SECRET, { nbf: inSeconds(300) })],
    [/audience/, token(SECRET, { aud: [`${daemon.url}0`, "https://other.example"] })],
    [/unsigned/, token({ alg: "none", key: "" }, {})],
    [/signature is wrong/, token({ ...SECRET, key: "" }, {})],
    [/signature is wrong/, token({ ...SECRET, key: "another" }, {})],
    [/HS512, is not accepted/, token({ ...SECRET, alg: "HS512" }, {})],
    [/ES256, is not accepted/, token(newSigner("ES256", "x"), {})],
  ]);
  assert.equal(await (await follow(daemon, token(SECRET, { scope: "read", exp: inSeconds(3) }))).closed, 1008);
  assert.ok(!towline(daemon, "run", "--", "env").includes(SECRET.key));
});

test("an issuer's tokens are mapped to scopes, follow its keys through a rotation, and own their sessions", async (t) => {
  const issuer = await startIssuer(t);
  const map = [{ claim: "realm.roles", value: "on-call", role: "operator" }];
  const daemon = await Daemon.forTest(t, { servers, jwt: { issuer: issuer.url, audience: "towline", map } });
  const [old] = issuer.signers;
  const claims = { iss: issuer.url, aud: "towline", realm: { roles: ["on-call"] } };
  assert.equal((await get(daemon, token(old, claims))).status, 200);
  assert.equal((await get(daemon, token(old, { ...claims, realm: {} }), "/api/v1/tools")).status, 403);
  await assertRefused(daemon, [
    [/issuer is not/, token(old, { ...claims, iss: "https://other.example" })],
    [/lacks the claim iss/, token(old, { ...claims, iss: undefined })],
    [/audience/, token(old, { ...claims, aud: undefined })],
    [/audience/, token(old, { ...claims, aud: daemon.url })],
    [/signature is wrong/, token(newSigner("RS256", "one"), claims)],
    [/no key with its kid/, token(newSigner("ES256", "one"), claims)],
    [
      /HS256, is not accepted/,
      token({ ...old, alg: "HS256", key: old.publicKey.export({ type: "spki", format: "pem" }) }, claims),
    ],
  ]);

  const post = (bearer, method, headers) =>
    fetch(`${daemon.url}/mcp/a`, {
      method: "POST",
      headers: { authorization: `Bearer ${bearer}`, "content-type": "application/json", ...headers },
      body: JSON.stringify({ jsonrpc: "2.0", id: 1, method, params: { protocolVersion: "2025-11-25" } }),
    });
  const session = { "mcp-session-id": (await post(token(old, claims), "initialize")).headers.get("mcp-session-id") };
  const { closed } = await follow(daemon, token(old, claims));
  const next = newSigner("ES256", "two");
  Object.assign(issuer, { signers: [next], isDown: true });
  assert.equal((await get(daemon, token(next, claims))).status, 503);
  assert.equal((await get(daemon, token(old, { ...claims, jti: 1 }))).status, 200);
  issuer.isDown = false;
  assert.equal((await post(token(next, claims), "ping", session)).status, 200);
  assert.equal((await post(token(next, { ...claims, sub: "second" }), "ping", session)).status, 404);
  assert.equal(await closed, 1008);
  assert.equal((await get(daemon, token(old, claims))).status, 401);
});

test("the official client follows the challenge to the issuer, and its token opens that server alone", async (t) => {
  const issuer = await startIssuer(t);
  const daemon = await Daemon.forTest(t, { servers, jwt: { issuer: issuer.url } });
  const authProvider = new ClientCredentialsProvider({ clientId: "client", clientSecret: "secret" });
  const client = new Client({ name: "test", version: "1" });
  await client.connect(new StreamableHTTPClientTransport(new URL(`${daemon.url}/mcp/a`), { authProvider }));
  assert.deepEqual((await client.callTool({ name: "test_simple_text" })).content, [{ type: "text", text: "Ahoy." }]);
  await client.close();
  const { access_token } = await authProvider.tokens();
  assert.equal((await get(daemon, access_token, "/api/v1/tools?server=b")).status, 403);
});

test("a token for one server does not get into a session that its subject opened with a wider one", async (t) => {
  const daemon = await Daemon.forTest(t, { servers, env: { API_SECRET: SECRET.key } });
  const [wide, narrow] = [{}, { aud: `${daemon.url}/mcp/a` }].map((claims) => `Bearer ${token(SECRET, claims)}`);
  const opened = await fetch(`${daemon.url}/mcp`, {
    method: "POST",
    headers: { authorization: wide, "content-type": "application/json" },
    body: JSON.stringify({ jsonrpc: "2.0", id: 1, method: "initialize", params: { protocolVersion: "2025-11-25" } }),
  });
  const session = { "mcp-session-id": opened.headers.get("mcp-session-id") };
  const status = async (method, authorization) =>
    (await fetch(`${daemon.url}/mcp`, { method, headers: { authorization, ...session } })).status;
  assert.deepEqual([await status("GET", narrow), await status("DELETE", narrow)], [404, 404]);
  assert.equal(await status("DELETE", wide), 200);
});

test("an issuer's new key is found for a token that names none", async (t) => {
  const issuer = await startIssuer(t);
  const daemon = await Daemon.forTest(t, { jwt: { issuer: issuer.url } });
  for (const signer of [newSigner("ES256", undefined), newSigner("ES256", undefined)]) {
    issuer.signers = [signer];
    assert.equal((await get(daemon, token(signer, { iss: issuer.url, aud: daemon.url, scope: "read" }))).status, 200);
  }
});
