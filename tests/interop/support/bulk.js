// An MCP server whose one tool, `fill`, answers with a message of as many `bytes` as the call asks for.

import { once } from "node:events";
import { createServer } from "node:http";
import { join } from "node:path";
import { text } from "node:stream/consumers";

import { PAD, padded, pour } from "./padding.js";

/**
 * A fixture as a command, free of the daemon's cap on memory.
 * @param {string} name
 */
export function uncapped(name) {
  const script = join(import.meta.dirname, "../fixtures", name);
  return { command: "prlimit", args: ["--data=unlimited:", process.execPath, script] };
}

/** The server on stdio. */
export const BULK = { ...uncapped("bulk-server.js"), protocol: "legacy" };

/**
 * @param {{id: unknown, method: string, params: any}} request
 * @returns {Iterable<Buffer | string>}
 */
export function answer({ id, method, params }) {
  if (method === "tools/call") {
    const result = { content: [{ type: "text", text: PAD }] };
    return padded({ jsonrpc: "2.0", result, id }, params.arguments?.bytes ?? 100);
  }
  const results = {
    initialize: {
      protocolVersion: "2025-11-25",
      capabilities: { tools: {} },
      serverInfo: { name: "bulk", version: "1" },
    },
    "tools/list": { tools: [{ name: "fill", inputSchema: { type: "object" } }] },
  };
  return [JSON.stringify({ jsonrpc: "2.0", id, result: Reflect.get(results, method) ?? {} })];
}

/**
 * Serves it over HTTP, and gives the tables of a server that answers in JSON and of one that answers in events.
 * @param {{after: (hook: () => void) => void}} scope
 */
export async function serveBulk(scope) {
  const server = createServer(async (request, response) => {
    if (request.method !== "POST") return void response.writeHead(405).end();
    const message = JSON.parse(await text(request));
    if (message.id === undefined) return void response.writeHead(202).end();
    const inEvents = request.url === "/events";
    response.writeHead(200, { "content-type": inEvents ? "text/event-stream" : "application/json" });
    await pour(response, inEvents ? ["data: ", ...answer(message), "\n\n"] : answer(message));
    response.end();
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  scope.after(() => server.close().closeAllConnections());
  const { port } = /** @type {import("node:net").AddressInfo} */ (server.address());
  /** @param {string} path */
  const table = (path) => ({ url: `http://127.0.0.1:${port}/${path}`, transport: "http", protocol: "legacy" });
  return { json: table("json"), events: table("events") };
}
