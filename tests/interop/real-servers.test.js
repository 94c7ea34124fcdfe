// Ten popular servers give the official clients the same lists and results through Towline as they do directly.

import assert from "node:assert/strict";
import { after, afterEach, before, test } from "node:test";

import * as modern from "@modelcontextprotocol/client";
import { Client as LegacyClient } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";

import { Daemon } from "./support/daemon.js";
import { ERAS } from "./support/eras.js";
import { realServers } from "./support/real-servers.js";

/** @import { TestContext } from "node:test" */
/** @import { Era } from "./support/eras.js" */
/** @import { RealServer } from "./support/real-servers.js" */

/** @typedef {LegacyClient | modern.Client} Client */

const IDENTITY = { name: "towline-interop", version: "1.0.0" };
/** Some servers offer more tools to a client that can do more. This is what Towline tells a shared server. */
const capabilities = { sampling: { tools: {} }, elicitation: { form: {}, url: {} } };

const { servers, folder, env } = await realServers({ after });
const tables = Object.entries(servers).map(([name, { command, args, env = {} }]) => [
  name,
  { command, args, env, cwd: folder },
]);
const daemon = new Daemon({ servers: Object.fromEntries(tables), limits: { list_wait: "60s" }, env, clearEnv: true });
before(() => daemon.start());
afterEach((t) => daemon.explainFailure(/** @type {TestContext} */ (t)));
after(() => daemon.dispose());

/**
 * @param {TestContext} t
 * @param {RealServer} server
 */
async function connectDirectly(t, server) {
  const client = new LegacyClient(IDENTITY, { capabilities });
  t.after(() => client.close());
  const { command, args } = server;
  await client.connect(
    new StdioClientTransport({ command, args, cwd: folder, env: { ...env, ...server.env }, stderr: "ignore" }),
  );
  return client;
}

/**
 * @param {TestContext} t
 * @param {Era} era
 * @param {{url: string, key: string}} route
 */
async function connectThrough(t, era, { url, key }) {
  const options = { requestInit: { headers: { Authorization: `Bearer ${key}` } } };
  if (era === "legacy") {
    const client = new LegacyClient(IDENTITY, { capabilities });
    t.after(() => client.close());
    await client.connect(new StreamableHTTPClientTransport(new URL(url), options));
    return client;
  }
  const client = new modern.Client(IDENTITY, { capabilities, versionNegotiation: { mode: "auto" } });
  t.after(() => client.close());
  await client.connect(new modern.StreamableHTTPClientTransport(new URL(url), options));
  return client;
}

/** @param {Client} client */
async function lists(client) {
  const offers = client.getServerCapabilities() ?? {};
  return {
    tools: (await client.listTools()).tools,
    prompts: offers.prompts ? (await client.listPrompts()).prompts : [],
    resources: offers.resources ? (await client.listResources()).resources : [],
    templates: offers.resources ? (await client.listResourceTemplates()).resourceTemplates : [],
  };
}

/**
 * Gives what a client of this era is to list. The modern revision has no `execution`, and its client drops that.
 * @param {Awaited<ReturnType<typeof lists>>} direct
 * @param {Era} era
 */
function listsFor(direct, era) {
  const expected = structuredClone(direct);
  if (era === "modern") for (const tool of expected.tools) delete tool.execution;
  return expected;
}

/**
 * Takes away the server's name, which the modern revision adds to every result.
 * @param {Record<string, unknown> & {_meta?: Record<string, unknown>}} result
 */
function withoutServerInfo({ _meta: meta, ...result }) {
  const others = Object.entries(meta ?? {}).filter(([key]) => key !== modern.SERVER_INFO_META_KEY);
  return others.length ? { ...result, _meta: Object.fromEntries(others) } : result;
}

/**
 * Makes all of a server's calls, and gives their results.
 * @param {Client} client
 * @param {RealServer} server
 * @param {string} prefix What stands before the names of its tools and prompts.
 */
async function results(client, { calls, prompts = [], reads = [], varies }, prefix = "") {
  const found = [];
  for (const [tool, args, shows] of calls) {
    const result = await client.callTool({ name: prefix + tool, arguments: args });
    assert.match(JSON.stringify(result), shows);
    found.push(result);
  }
  for (const [prompt, args] of prompts) found.push(await client.getPrompt({ name: prefix + prompt, arguments: args }));
  // The modern revision also says for how long a resource may be cached.
  for (const uri of reads) found.push({ contents: (await client.readResource({ uri })).contents });
  const text = JSON.stringify(client instanceof LegacyClient ? found : found.map(withoutServerInfo));
  return JSON.parse(varies ? text.replace(varies, "0") : text);
}

/** @type {Record<string, Awaited<ReturnType<typeof lists>>>} */
const directLists = {};

for (const [name, server] of Object.entries(servers)) {
  test(`${name} gives the same lists and results at /mcp/${name}, and the same results at /mcp`, async (t) => {
    const direct = await connectDirectly(t, server);
    directLists[name] = await lists(direct);
    const expected = await results(direct, server);
    for (const era of ERAS) {
      const own = await connectThrough(t, era, daemon.http(name));
      assert.equal(own.getInstructions(), direct.getInstructions());
      assert.deepEqual(await lists(own), listsFor(directLists[name], era));
      assert.deepEqual(await results(own, server), expected);
      assert.deepEqual(await results(await connectThrough(t, era, daemon.http()), server, `${name}__`), expected);
    }
  });
}

for (const era of ERAS) {
  test(`the lists of a ${era} client at /mcp are those of all ten, with prefixes`, async (t) => {
    const names = Object.keys(servers).sort();
    assert.equal(names.length, 10);
    /** @param {"tools" | "prompts"} list */
    const prefixed = (list) =>
      names.flatMap((name) => directLists[name][list].map((item) => ({ ...item, name: `${name}__${item.name}` })));
    const merged = {
      tools: prefixed("tools"),
      prompts: prefixed("prompts"),
      resources: names.flatMap((name) => directLists[name].resources),
      templates: names.flatMap((name) => directLists[name].templates),
    };
    assert.deepEqual(await lists(await connectThrough(t, era, daemon.http())), listsFor(merged, era));
  });
}
