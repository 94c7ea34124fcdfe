// The official TypeScript client of each era behind one face, which covers only what the eras do differently.

import assert from "node:assert/strict";

import * as modern from "@modelcontextprotocol/client";
import { StdioClientTransport as ModernStdioTransport } from "@modelcontextprotocol/client/stdio";
import { Client as LegacyClient } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport as LegacyStdioTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { StreamableHTTPClientTransport as LegacyHttpTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import { WebSocketClientTransport } from "@modelcontextprotocol/sdk/client/websocket.js";
import * as legacy from "@modelcontextprotocol/sdk/types.js";

import { REVISION } from "./eras.js";
import { until } from "./wait.js";

/** @import { TestContext } from "node:test" */
/** @import { Transport } from "@modelcontextprotocol/sdk/shared/transport.js" */
/** @import { Era } from "./eras.js" */

/** @typedef {{url: string, key?: string} | {command: string, args: string[], env?: Record<string, string>}} Route */
/** @typedef {{method: string, params?: Record<string, unknown>}} Message */

/**
 * @typedef {object} Connection
 * @property {LegacyClient | modern.Client} client
 * @property {string | undefined} revision
 * @property {(level: legacy.LoggingLevel) => Promise<object>} wantLogs Gives the `_meta` that later calls must carry.
 * @property {(uri: string) => Promise<() => Promise<unknown>>} subscribe Gives the function that unsubscribes.
 * @property {() => Promise<unknown>} watchPrompts Asks to be told when the list of prompts changes.
 */

/** The methods of a daemon that give a route. */
export const DOORS = /** @type {const} */ (["http", "websocket", "stdio"]);

const IDENTITY = { name: "towline-interop", version: "1.0.0" };

const capabilities = { sampling: {}, elicitation: { form: {} }, roots: {} };

/** What these clients answer when a server asks. */
export const ANSWERS = /** @type {const} */ ({
  sampling: { role: "assistant", model: "scripted", content: { type: "text", text: "A bowline." } },
  elicitation: { action: "accept", content: { name: "Ishmael", color: "green" } },
  root: { uri: "file:///srv/harbour", name: "Harbour" },
});

/** Keeps what the server sends unasked, and answers its requests. */
class Inbox {
  /** @type {Message[]} */
  #messages = [];

  /**
   * Takes progress too. The older SDK's `onprogress` misses a report that arrives in one read with the result.
   * @param {LegacyClient | modern.Client} client
   */
  collectNotifications(client) {
    client.removeNotificationHandler("notifications/progress");
    client.fallbackNotificationHandler = async (/** @type {Message} */ message) => void this.#messages.push(message);
  }

  /**
   * @template T
   * @param {T} answer
   */
  answering(answer) {
    return (/** @type {Message} */ request) => {
      this.#messages.push(request);
      return answer;
    };
  }

  /**
   * The params of each message of this method so far.
   * @param {string} method
   */
  received(method) {
    return this.#messages.filter((message) => message.method === method).map(({ params }) => params ?? {});
  }

  /**
   * Like `received`, once there are at least `count`.
   * @param {string} method
   */
  async expect(method, count = 1) {
    await until(`${count} of ${method}`, () => this.received(method).length >= count);
    return this.received(method);
  }
}

/** @param {string} [key] */
function authorized(key) {
  return { headers: new Headers(key ? { Authorization: `Bearer ${key}` } : {}) };
}

/** Only version 1 of the SDK has a WebSocket transport, and it takes no key. This offers one as a browser does. */
class KeyedWebSocketTransport extends WebSocketClientTransport {
  #key;

  /** @param {Extract<Route, {url: string}>} route */
  constructor({ url, key }) {
    super(new URL(url));
    this.#key = key;
  }

  /** The SDK makes its socket before `start` returns, so nothing else sees the stand-in. */
  start() {
    const original = WebSocket;
    const offered = this.#key ? [`bearer.${this.#key}`] : [];
    globalThis.WebSocket = new Proxy(original, {
      construct: (_, [url, protocol]) => new original(url, [protocol, ...offered]),
    });
    try {
      return super.start();
    } finally {
      globalThis.WebSocket = original;
    }
  }
}

/** @param {{url: string}} route */
const isWebSocket = ({ url }) => url.startsWith("ws:");

/**
 * @param {TestContext} t
 * @param {Route} route
 * @param {Inbox} inbox
 * @returns {Promise<Connection>}
 */
async function connectLegacy(t, route, inbox) {
  const client = new LegacyClient(IDENTITY, { capabilities });
  t.after(() => client.close());
  inbox.collectNotifications(client);
  client.setRequestHandler(legacy.CreateMessageRequestSchema, inbox.answering(ANSWERS.sampling));
  client.setRequestHandler(legacy.ElicitRequestSchema, inbox.answering(ANSWERS.elicitation));
  client.setRequestHandler(legacy.ListRootsRequestSchema, inbox.answering({ roots: [ANSWERS.root] }));

  return {
    client,
    revision: await openLegacy(client, route),
    async wantLogs(level) {
      await client.setLoggingLevel(level);
      return {};
    },
    async subscribe(uri) {
      await client.subscribeResource({ uri });
      return () => client.unsubscribeResource({ uri });
    },
    // A session is told of every change without asking.
    watchPrompts: async () => {},
  };
}

/**
 * Gives the revision that was agreed on.
 * @param {LegacyClient} client
 * @param {Route} route
 */
function openLegacy(client, route) {
  if ("command" in route) return openLegacyDuplex(client, new LegacyStdioTransport(route));
  if (isWebSocket(route)) return openLegacyDuplex(client, new KeyedWebSocketTransport(route));
  return openLegacyHttp(client, route);
}

/**
 * Also waits for the GET stream, which the client opens in the background: no notification can arrive before it.
 * @param {LegacyClient} client
 * @param {Extract<Route, {url: string}>} route
 */
async function openLegacyHttp(client, { url, key }) {
  /** @type {Response | undefined} */
  let stream;
  const transport = new LegacyHttpTransport(new URL(url), {
    requestInit: authorized(key),
    async fetch(target, init) {
      const response = await fetch(target, init);
      if (init?.method === "GET") stream = response;
      return response;
    },
  });
  await client.connect(transport);
  assert.equal((await until("the GET stream", () => stream)).status, 200);
  return transport.protocolVersion;
}

/**
 * This client tells the revision only to its transport.
 * @param {LegacyClient} client
 * @param {Transport} transport
 */
async function openLegacyDuplex(client, transport) {
  /** @type {string | undefined} */
  let revision;
  transport.setProtocolVersion = (negotiated) => (revision = negotiated);
  await client.connect(transport);
  return revision;
}

/** @param {Route} route */
function modernTransport(route) {
  if ("command" in route) return new ModernStdioTransport(route);
  if (isWebSocket(route)) return new KeyedWebSocketTransport(route);
  return new modern.StreamableHTTPClientTransport(new URL(route.url), { requestInit: authorized(route.key) });
}

/**
 * @param {TestContext} t
 * @param {Route} route
 * @param {Inbox} inbox
 * @returns {Promise<Connection>}
 */
async function connectModern(t, route, inbox) {
  const client = new modern.Client(IDENTITY, { capabilities, versionNegotiation: { mode: "auto" } });
  t.after(() => client.close());
  inbox.collectNotifications(client);
  client.setRequestHandler("sampling/createMessage", inbox.answering(ANSWERS.sampling));
  client.setRequestHandler("elicitation/create", inbox.answering(ANSWERS.elicitation));
  client.setRequestHandler("roots/list", inbox.answering({ roots: [ANSWERS.root] }));

  await client.connect(modernTransport(route));

  /** @param {modern.SubscriptionFilter} filter */
  async function listen(filter) {
    const subscription = await client.listen(filter);
    assert.deepEqual(subscription.honoredFilter, filter);
    return () => subscription.close();
  }

  return {
    client,
    revision: client.getNegotiatedProtocolVersion(),
    wantLogs: async (level) => ({ [modern.LOG_LEVEL_META_KEY]: level }),
    subscribe: (uri) => listen({ resourceSubscriptions: [uri] }),
    watchPrompts: () => listen({ promptsListChanged: true }),
  };
}

/**
 * Connects a client that lasts as long as the test, and fails if it ends up in another revision than its era's.
 * @param {TestContext} t
 * @param {Era} era
 * @param {Route} route
 */
export async function connect(t, era, route) {
  const inbox = new Inbox();
  const connection = await (era === "legacy" ? connectLegacy : connectModern)(t, route, inbox);
  assert.equal(connection.revision, REVISION[era]);

  /**
   * Calls a tool that must succeed, and gives the text of its result.
   * @param {string} name
   * @param {Record<string, unknown>} [args]
   * @param {Record<string, unknown>} [_meta]
   */
  async function call(name, args = {}, _meta) {
    const result = legacy.CallToolResultSchema.parse(
      await connection.client.callTool({ name, arguments: args, _meta }),
    );
    const text = result.content.flatMap((block) => (block.type === "text" ? [block.text] : [])).join("\n");
    assert.ok(!result.isError, `${name} failed: ${text}`);
    return text;
  }

  return { ...connection, inbox, call };
}
