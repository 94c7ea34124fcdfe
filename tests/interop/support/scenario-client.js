// Usage: node scenario-client.js (legacy | modern) URL
//
// The conformance suite's client command. It starts a daemon whose remote server is the scenario's, and has an official
// client of the given era do what the scenario asks for through it. As a test, it cleans up however it ends.

import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";

import { Client as LegacyClient } from "@modelcontextprotocol/sdk/client/index.js";
import { ElicitRequestSchema } from "@modelcontextprotocol/sdk/types.js";

import { connect } from "./clients.js";
import { Daemon } from "./daemon.js";
import { temporaryFolder } from "./folders.js";
import { login } from "./login.js";
import { PATIENCE_MS } from "./wait.js";

/** @import { TestContext } from "node:test" */
/** @import { Era } from "./eras.js" */

/** @typedef {Awaited<ReturnType<typeof connect>>} Session */

/** @param {Session} session */
async function toolNames({ client }) {
  return (await client.listTools()).tools.map(({ name }) => name);
}

/** @type {Record<string, (session: Session) => Promise<void>>} */
const SCENARIOS = {
  async initialize({ client }) {
    assert.equal(client.getServerVersion()?.name, "test-server");
  },

  async tools_call(session) {
    assert.deepEqual(await toolNames(session), ["add_numbers"]);
    assert.equal(await session.call("add_numbers", { a: 2, b: 3 }), "The sum of 2 and 3 is 5");
  },

  // The user accepts the form as it comes, so the answer has only the defaults that reach the client.
  async "elicitation-sep1034-client-defaults"({ client, call }) {
    assert.ok(client instanceof LegacyClient);
    client.setRequestHandler(ElicitRequestSchema, ({ params }) => {
      assert.ok("requestedSchema" in params);
      const fields = Object.entries(params.requestedSchema.properties);
      return { action: "accept", content: Object.fromEntries(fields.map(([name, field]) => [name, field.default])) };
    });
    assert.match(await call("test_client_elicitation_defaults"), /John Doe/);
  },

  async "sse-retry"({ call }) {
    assert.equal(await call("test_reconnection"), "Reconnection test completed successfully");
  },

  async "request-metadata"({ call }) {
    assert.equal(await call("anything"), "");
  },

  async "sep-2322-client-request-state"(session) {
    const names = await toolNames(session);
    assert.ok(names.includes("test_mrtr_unrelated"), names.join());
    await Promise.all(names.map((name) => session.call(name)));
  },

  async "http-standard-headers"(session) {
    const { client, call } = session;
    for (const name of await toolNames(session)) assert.equal(await call(name), "Headers test completed");
    for (const { uri } of (await client.listResources()).resources) await client.readResource({ uri });
    for (const { name } of (await client.listPrompts()).prompts) await client.getPrompt({ name });
  },

  async "http-custom-headers"({ client, call }) {
    await client.listTools();
    for (const { name, arguments: args } of JSON.parse(process.env.MCP_CONFORMANCE_CONTEXT ?? "").toolCalls) {
      assert.equal(await call(name, args), "Custom headers test completed");
    }
  },

  async "http-invalid-tool-headers"(session) {
    const names = await toolNames(session);
    for (const name of names) await session.call(name, { region: "north" });
    assert.deepEqual(names, ["valid_tool"]);
  },

  async "json-schema-ref-no-deref"(session) {
    assert.deepEqual(await toolNames(session), ["lookup_user"]);
  },

  async "json-schema-2020-12-preservation"({ client, call }) {
    const [{ inputSchema }, echo] = (await client.listTools()).tools;
    assert.equal(await call(echo.name, { schema: inputSchema }), "echoed");
  },
};

/** How each scenario that must not end in a working sign-in fails. */
const REFUSALS = new Map([
  ["auth/scope-retry-limit", /more scopes/],
  ["auth/resource-mismatch", /its metadata is that of another server/],
  ["auth/iss-supported-missing", /an issuer that gave no name/],
  ["auth/iss-wrong-issuer", /not from its issuer/],
  ["auth/iss-unexpected", /not from its issuer/],
  ["auth/iss-normalized", /not from its issuer/],
  ["auth/metadata-issuer-mismatch", /but the metadata there is that of/],
]);

/** The person gives up after signing in this often. */
const MAX_LOGINS = 2;

const [era, url] = /** @type {[Era, string]} */ (process.argv.slice(2));
const scenario = process.env.MCP_CONFORMANCE_SCENARIO ?? "";

/**
 * The `oauth` table that a user would write from what the scenario hands out.
 * @param {TestContext} t
 */
function oauthTable(t) {
  const { client_id, client_secret, private_key_pem } = JSON.parse(process.env.MCP_CONFORMANCE_CONTEXT ?? "{}");
  /** @type {Record<string, string>} */
  const table = {};
  if (client_id) table.client_id = client_id;
  if (client_secret) table.client_secret = client_secret;
  if (private_key_pem) {
    table.private_key = join(temporaryFolder(t), "key.pem");
    writeFileSync(table.private_key, private_key_pem);
  }
  if (scenario.startsWith("auth/client-credentials")) table.grant = "client_credentials";
  if (scenario === "auth/basic-cimd") table.client_metadata_url = "https://conformance-test.local/client-metadata.json";
  return table;
}

/**
 * Uses the server, and signs in whenever an error says to. Gives the error that ends this, if any.
 * @param {TestContext} t
 */
async function useWithSignIn(t) {
  const daemon = await Daemon.forTest(t, { servers: { default: { url, oauth: oauthTable(t) } } });
  for (let logins = 0; ; logins++) {
    try {
      const session = await connect(t, era, daemon.http("default"));
      assert.deepEqual(await toolNames(session), ["test-tool"]);
      assert.equal(await session.call("test-tool"), "test");
      return "";
    } catch (error) {
      // The modern client reports a failed greeting in its own words.
      const { error: cause } = JSON.parse(daemon.cli("status", "--json").stdout).servers[0];
      assert.match(cause ?? String(error), /towline login default/);
      if (logins === MAX_LOGINS) return cause;
    }
    const { status, stderr } = await login(daemon.stdio().env, "default");
    if (status !== 0) return stderr;
  }
}

// This time limit ends before the suite's, which would kill the process and leave its daemon.
test(scenario, { timeout: PATIENCE_MS }, async (t) => {
  if (scenario.startsWith("auth/")) {
    assert.match(await useWithSignIn(t), REFUSALS.get(scenario) ?? /^$/);
    return;
  }
  assert.ok(scenario in SCENARIOS, "nothing is written for this scenario");
  const daemon = await Daemon.forTest(t, { servers: { default: { url } } });
  await SCENARIOS[scenario](await connect(t, era, daemon.http()));
});
