// Bare MCP clients, which choose their own ids and look at every message that reaches them.

import assert from "node:assert/strict";

import { REVISION } from "../support/eras.js";
import { CutOff, eventsIn, open, PATIENCE_MS, read } from "./http.js";
import { marksIn } from "./journal.js";

/** @import { World } from "./world.js" */

/**
 * @typedef {object} Client
 * @property {(request: any) => Promise<any[]>} exchange Gives all messages that came for a request.
 * @property {() => Promise<unknown>} close
 */

const INITIALIZE = {
  jsonrpc: "2.0",
  id: 0,
  method: "initialize",
  params: { protocolVersion: REVISION.legacy, capabilities: {}, clientInfo: { name: "soak", version: "1" } },
};
const INITIALIZED = { jsonrpc: "2.0", method: "notifications/initialized" };

/**
 * Its progress token is its id, so that those collide too.
 * @param {number} id
 * @param {string} name
 * @param {object} args
 */
export function toolCall(id, name, args) {
  return { jsonrpc: "2.0", id, method: "tools/call", params: { name, arguments: args, _meta: { progressToken: id } } };
}

/** @typedef {ReturnType<typeof toolCall>} ToolCall */

/** @param {ToolCall} call */
export function statelessly(call) {
  const _meta = {
    ...call.params._meta,
    "io.modelcontextprotocol/protocolVersion": REVISION.modern,
    "io.modelcontextprotocol/clientCapabilities": {},
  };
  return {
    headers: { "mcp-protocol-version": REVISION.modern, "mcp-method": call.method, "mcp-name": call.params.name },
    body: { ...call, params: { ...call.params, _meta } },
  };
}

/**
 * @param {World} world
 * @param {string | undefined} server Left out for `/mcp`.
 * @param {import("./http.js").Request} request
 */
export async function openMcp(world, server, request) {
  await world.listening;
  const { url, key } = world.daemon.http(server);
  const headers = { authorization: `Bearer ${key}`, accept: "application/json, text/event-stream", ...request.headers };
  return open(url, { ...request, headers });
}

/** @param {import("node:http").IncomingMessage} response */
export async function messagesOf(response) {
  const text = await read(response);
  if (response.statusCode === 404) throw new CutOff(`the session is gone: ${text}`);
  if (response.headers["content-type"]?.includes("event-stream")) return eventsIn(text);
  return text ? [JSON.parse(text)] : [];
}

/**
 * Gives the headers of the session's requests.
 * @param {World} world
 * @param {string} [server]
 */
export async function openSession(world, server) {
  const response = await openMcp(world, server, { body: INITIALIZE });
  const greeting = await messagesOf(response);
  if (!greeting.at(-1)?.result) throw new CutOff(`no session: ${JSON.stringify(greeting)}`);
  const headers = {
    "mcp-session-id": String(response.headers["mcp-session-id"]),
    "mcp-protocol-version": REVISION.legacy,
  };
  await messagesOf(await openMcp(world, server, { headers, body: INITIALIZED }));
  return headers;
}

/** @satisfies {Record<string, (world: World, server?: string) => Promise<Client>>} */
export const DOORS = {
  async session(world, server) {
    const headers = await openSession(world, server);
    return {
      exchange: (body) => openMcp(world, server, { headers, body }).then(messagesOf),
      close: () => openMcp(world, server, { headers, method: "DELETE" }).then(read),
    };
  },

  async stateless(world, server) {
    return { exchange: (call) => openMcp(world, server, statelessly(call)).then(messagesOf), close: async () => {} };
  },

  async websocket(world, server) {
    await world.listening;
    const { url, key } = world.daemon.websocket(server);
    const socket = new WebSocket(url, ["mcp", `bearer.${key}`]);
    /** @type {Map<unknown, {messages: any[], end: () => void}>} */
    const waiting = new Map();
    socket.onmessage = ({ data }) => {
      const message = JSON.parse(data);
      const id = message.id ?? message.params?.progressToken;
      const request = waiting.get(id);
      if (id !== undefined && !request) world.journal.breach("routed", `a WebSocket got this unasked: ${data}`);
      request?.messages.push(message);
      if ("id" in message) request?.end();
    };
    await new Promise((resolve) => (socket.onopen = socket.onerror = resolve));
    socket.onclose = () => waiting.forEach(({ end }) => end());

    /** @type {Client["exchange"]} */
    function exchange(request) {
      return new Promise((resolve, reject) => {
        if (socket.readyState !== WebSocket.OPEN) throw new CutOff("the WebSocket is closed");
        const timer = setTimeout(() => reject(new Error("a WebSocket's request was never answered")), PATIENCE_MS);
        /** @type {any[]} */
        const messages = [];
        function end() {
          clearTimeout(timer);
          waiting.delete(request.id);
          resolve(messages);
        }
        waiting.set(request.id, { messages, end });
        socket.send(JSON.stringify(request));
      });
    }

    await exchange(INITIALIZE);
    socket.send(JSON.stringify(INITIALIZED));
    return { exchange, close: async () => socket.close() };
  },
};

/** @typedef {keyof typeof DOORS} Door */

export const DOOR_NAMES = /** @type {Door[]} */ (Object.keys(DOORS));

/**
 * Checks that all that came for a call is its own, and gives the first text of its result.
 * @param {World} world
 * @param {ToolCall} call
 * @param {any[]} messages
 * @param {string[]} [own] The marks that may be in them; by default the call's.
 * @returns {{text: string, isError: boolean}}
 */
export function answerTo({ journal }, call, messages, own = marksIn(JSON.stringify(call))) {
  for (const message of messages) {
    const text = JSON.stringify(message);
    const id = message.id ?? message.params?.progressToken ?? call.id;
    if (id !== call.id || marksIn(text).some((mark) => !own.includes(mark))) {
      journal.breach("routed", `the call ${call.id} for ${own} got ${text.slice(0, 300)}`);
    }
  }
  const replies = messages.filter((message) => "id" in message || "error" in message);
  assert.ok(replies.length <= 1, `${own} got ${replies.length} replies`);
  if (!replies[0]?.result) throw new CutOff(`${own} got no result: ${JSON.stringify(replies)}`);
  const { content, isError = false } = replies[0].result;
  return { text: content[0].text, isError };
}

/**
 * Makes one call as a new client.
 * @param {World} world
 * @param {Door} door
 * @param {string} server
 * @param {ToolCall} call
 * @param {string[]} [own]
 */
export async function callOnce(world, door, server, call, own) {
  const client = await DOORS[door](world, server);
  try {
    return answerTo(world, call, await client.exchange(call), own);
  } finally {
    await client.close().catch(() => {});
  }
}
