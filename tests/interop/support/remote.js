// The fixtures as remote servers, on the official SDKs' HTTP transports. They run in the test's own process.

import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";

import { toNodeHandler } from "@modelcontextprotocol/node";
import { SSEServerTransport } from "@modelcontextprotocol/sdk/server/sse.js";
import { StreamableHTTPServerTransport } from "@modelcontextprotocol/sdk/server/streamableHttp.js";
import { createMcpHandler } from "@modelcontextprotocol/server";

import { createServer as legacyFixture } from "../fixtures/legacy/server.js";
import { createServer as modernFixture } from "../fixtures/modern/server.js";

/** @import { IncomingMessage, ServerResponse } from "node:http" */
/** @import { AddressInfo } from "node:net" */
/** @import { TestContext } from "node:test" */
/** @import { McpHttpHandler } from "@modelcontextprotocol/server" */

/** @typedef {(request: IncomingMessage, response: ServerResponse) => Promise<unknown>} Handler */

const PATH = "/mcp";

/**
 * Streamable HTTP with sessions.
 * @returns {Handler}
 */
function legacy() {
  /** @type {Map<unknown, StreamableHTTPServerTransport>} */
  const sessions = new Map();

  async function open() {
    /** @type {StreamableHTTPServerTransport} */
    const transport = new StreamableHTTPServerTransport({
      sessionIdGenerator: randomUUID,
      onsessioninitialized: (id) => void sessions.set(id, transport),
      onsessionclosed: (id) => void sessions.delete(id),
    });
    await legacyFixture().connect(transport);
    return transport;
  }

  return async (request, response) => {
    const id = request.headers["mcp-session-id"];
    const transport = id ? sessions.get(id) : await open();
    return transport ? transport.handleRequest(request, response) : response.writeHead(404).end();
  };
}

/**
 * Stateless HTTP. It refuses `initialize`, so falling back to the old era can't pass by accident.
 * @returns {Handler}
 */
function modern() {
  /** @type {McpHttpHandler} */
  const handler = createMcpHandler(() => modernFixture(handler.notify), { legacy: "reject" });
  return toNodeHandler(handler);
}

/**
 * HTTP+SSE: a GET opens the stream, which names another URL for the POSTs.
 * @returns {Handler}
 */
function sse() {
  /** @type {Map<string | undefined, SSEServerTransport>} */
  const inboxes = new Map();

  return async (request, response) => {
    if (request.method === "GET" && request.url === PATH) {
      const transport = new SSEServerTransport("/messages", response);
      inboxes.set(`/messages?sessionId=${transport.sessionId}`, transport);
      return legacyFixture().connect(transport);
    }
    const transport = request.method === "POST" && inboxes.get(request.url);
    return transport ? transport.handlePostMessage(request, response) : response.writeHead(404).end();
  };
}

export const HANDLERS = { legacy, modern, sse };

/**
 * Serves a fixture on a free loopback port for as long as the test lasts, and gives its `[servers.NAME]` table.
 * @param {TestContext} t
 * @param {keyof typeof HANDLERS} kind
 */
export async function serveRemote(t, kind) {
  const server = createServer(HANDLERS[kind]()).listen(0, "127.0.0.1");
  t.after(() => server.close().closeAllConnections());
  await once(server, "listening");
  return { url: `http://127.0.0.1:${/** @type {AddressInfo} */ (server.address()).port}${PATH}` };
}
