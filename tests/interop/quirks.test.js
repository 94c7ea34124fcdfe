// Remote servers that bend the protocol, judged by what the official TypeScript client makes of them.

import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import { test } from "node:test";
import zlib from "node:zlib";

import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import { AjvJsonSchemaValidator } from "@modelcontextprotocol/sdk/validation/ajv";

import { connect } from "./support/clients.js";
import { Daemon } from "./support/daemon.js";

/** @import { AddressInfo } from "node:net" */
/** @import { TestContext } from "node:test" */

const ENCODERS = {
  identity: Buffer.from,
  gzip: zlib.gzipSync,
  deflate: zlib.deflateSync,
  br: zlib.brotliCompressSync,
  zstd: zlib.zstdCompressSync,
};

/**
 * Starts a server that lists `tools` and compresses every answer, whatever the client accepts. Gives its URL.
 * @param {TestContext} t
 * @param {object[]} tools
 * @param {keyof typeof ENCODERS} encoding
 */
async function serve(t, tools, encoding = "identity") {
  /** @type {Record<string, object>} */
  const results = {
    initialize: { protocolVersion: "2025-11-25", capabilities: { tools: {} }, serverInfo: { name: "s", version: "1" } },
    "tools/list": { tools },
  };
  const server = createServer(async (request, response) => {
    if (request.method !== "POST") return response.writeHead(405).end();
    const { id, method } = /** @type {{id?: number, method: string}} */ (await json(request));
    if (id === undefined) return response.writeHead(202).end();
    const outcome = method in results ? { result: results[method] } : { error: { code: -32601, message: "Unknown" } };
    response.writeHead(200, { "content-type": "application/json", "content-encoding": encoding });
    response.end(ENCODERS[encoding](JSON.stringify({ jsonrpc: "2.0", id, ...outcome })));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  t.after(() => void server.close().closeAllConnections());
  return `http://127.0.0.1:${/** @type {AddressInfo} */ (server.address()).port}/mcp`;
}

for (const encoding of /** @type {const} */ (["gzip", "deflate", "br", "zstd"])) {
  test(`a server that compresses with ${encoding} works through Towline as it does directly`, async (t) => {
    const tools = [{ name: "moor", description: "⚓".repeat(10_000), inputSchema: { type: "object" } }];
    const url = await serve(t, tools, encoding);
    const direct = new Client({ name: "direct", version: "1" });
    t.after(() => direct.close());
    await direct.connect(new StreamableHTTPClientTransport(new URL(url)));
    assert.deepEqual((await direct.listTools()).tools, tools);

    const daemon = await Daemon.forTest(t, { servers: { s: { url } } });
    const { client } = await connect(t, "legacy", daemon.http("s"));
    assert.deepEqual((await client.listTools()).tools, tools);
  });
}

/** Schemas for one property of a result. The official client compiles about half of them. */
const PROPERTIES = [
  { type: ["string", "null"], format: "date-time", minLength: 1 },
  { type: "int" },
  { type: ["string", "None"] },
  { type: "string", nullable: true },
  { nullable: true },
  { type: "null", nullable: false },
  { type: "string", required: true },
  { type: "number", exclusiveMinimum: true },
  { type: "number", maximum: null },
  { id: "old", type: "string" },
  { properties: { id: { type: "string" }, pattern: {}, enum: true }, default: { id: 1 }, examples: [{ type: "x" }] },
  { enum: [] },
  { enum: [1, null] },
  { items: [{ type: "string" }], additionalItems: false },
  { items: { anyOf: [{ type: "text" }] } },
  { anyOf: {} },
  { additionalProperties: null },
  { dependencies: { a: ["b"], c: { required: ["d"] } } },
  { pattern: "^(?!\\.)(?<word>\\p{L}+)[\\w\\-]\\k<word>$" },
  { pattern: "^(?P<word>a)$" },
  { pattern: "^a\\-b\\_c$" },
  { pattern: "(?i)abc" },
  { patternProperties: { "[": { type: "string" } } },
  { $ref: "#" },
  { $ref: "#/$defs/a%20b" },
  { $ref: "#anchored" },
  { $ref: "#/$defs/broken" },
  { $ref: "#/components/schemas/Ship" },
  { $ref: "ship.json" },
];

const $defs = { "a b": { type: "string" }, named: { $anchor: "anchored" }, broken: { type: "int" } };

/** @param {object} schema */
function compiles(schema) {
  try {
    new AjvJsonSchemaValidator().getValidator(schema);
    return true;
  } catch {
    return false;
  }
}

test("at /mcp a tool keeps its outputSchema exactly if the official client can compile it", async (t) => {
  const schemas = PROPERTIES.map((value) => ({ type: "object", properties: { value }, $defs }));
  const tools = schemas.map((outputSchema, n) => ({ name: `t${n}`, inputSchema: { type: "object" }, outputSchema }));
  const expected = schemas.map((schema) => (compiles(schema) ? schema : undefined));
  assert.ok(expected.includes(undefined) && expected.some(Boolean));

  const url = await serve(t, tools);
  const daemon = await Daemon.forTest(t, { servers: { s: { url } }, limits: { list_wait: "60s" } });
  const { client } = await connect(t, "legacy", daemon.http());
  assert.deepEqual(
    (await client.listTools()).tools.map((tool) => tool.outputSchema),
    expected,
  );
});
