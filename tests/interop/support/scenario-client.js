// Usage: node scenario-client.js (legacy | modern) URL
//
// The conformance suite's client command. It starts a daemon whose remote server is the scenario's, and has an official
// client of the given era do what the scenario asks for through it. As a test, it cleans up however it ends.

import assert from "node:assert/strict";
import { test } from "node:test";

import { Client as LegacyClient } from "@modelcontextprotocol/sdk/client/index.js";
import { ElicitRequestSchema } from "@modelcontextprotocol/sdk/types.js";

import { connect } from "./clients.js";
import { Daemon } from "./daemon.js";
import { PATIENCE_MS } from "./wait.js";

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

const [era, url] = process.argv.slice(2);
const scenario = process.env.MCP_CONFORMANCE_SCENARIO ?? "";

// This time limit ends before the suite's, which would kill the process and leave its daemon.
test(scenario, { timeout: PATIENCE_MS }, async (t) => {
  assert.ok(scenario in SCENARIOS, "nothing is written for this scenario");
  const daemon = await Daemon.forTest(t, { servers: { default: { url } } });
  await SCENARIOS[scenario](await connect(t, /** @type {Era} */ (era), daemon.http()));
});
