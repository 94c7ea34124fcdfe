// REST and MCP requests to one address of several nodes.

import { REVISION } from "./eras.js";
import { PATIENCE_MS, until } from "./wait.js";

/** @typedef {{key?: string, headers?: Record<string, string>, body?: object, patienceMs?: number}} Extras */

/** @typedef {(name: "admin" | "agent") => string} Keys */

/** Where requests go in: a node, or the balancer. */
export class Door {
  #key;

  /**
   * @param {number} port
   * @param {Keys} key For requests that name none.
   */
  constructor(port, key) {
    this.host = `127.0.0.1:${port}`;
    this.url = `http://${this.host}`;
    this.#key = key;
  }

  /**
   * @param {string} method
   * @param {string} path Under `/api/v1/`, unless it starts with a slash.
   * @param {Extras} [extras]
   */
  request(method, path, { key = this.#key("admin"), headers, body, patienceMs = PATIENCE_MS } = {}) {
    return fetch(new URL(path, `${this.url}/api/v1/`), {
      method,
      headers: {
        ...(key && { authorization: `Bearer ${key}` }),
        ...(body && { "content-type": "application/json" }),
        connection: "close",
        ...headers,
      },
      body: body && JSON.stringify(body),
      signal: AbortSignal.timeout(patienceMs),
    });
  }

  /** @param {Parameters<Door["request"]>} args */
  async status(...args) {
    const response = await this.request(...args);
    await response.body?.cancel();
    return response.status;
  }

  /**
   * Gives the body of an answer that must be a success.
   * @param {Parameters<Door["request"]>} args
   */
  async text(...args) {
    const response = await this.request(...args);
    const text = await response.text();
    const problem = new Error(`${args[0]} ${this.host} ${args[1]}: ${response.status} ${text}`);
    if (!response.ok) throw Object.assign(problem, { status: response.status });
    return text;
  }

  /**
   * @param {string} path
   * @param {Extras} [extras]
   */
  async get(path, extras) {
    return JSON.parse(await this.text("GET", path, extras));
  }

  /**
   * @param {string} path
   * @param {object} [body]
   * @param {Extras} [extras]
   */
  async post(path, body, extras) {
    return JSON.parse(await this.text("POST", path, { ...extras, body }));
  }

  /**
   * The items of all pages.
   * @param {string} path
   */
  async list(path) {
    const url = new URL(path, `${this.url}/api/v1/`);
    const all = [];
    for (;;) {
      const { items, next } = await this.get(url.href);
      all.push(...items);
      if (!next) return all;
      url.searchParams.set("cursor", next);
    }
  }

  /**
   * Waits for an object to have these members, and gives it.
   * @param {string} path
   * @param {Record<string, unknown>} members
   */
  async shows(path, members) {
    let last;
    try {
      return await until(`${path} to have ${JSON.stringify(members)}`, async () => {
        const object = (last = await this.get(path));
        return Object.entries(members).every(([name, value]) => object[name] === value) && object;
      });
    } catch (cause) {
      throw new Error(`${cause}; at ${this.host} it was last ${JSON.stringify(last)}`, { cause });
    }
  }

  /**
   * Sends one MCP message, and gives the answer's headers and the reply's result.
   * @param {string} server
   * @param {{id?: number, method: string, params?: object}} message
   * @param {Extras} [extras]
   */
  async mcp(server, message, extras) {
    const headers = { accept: "application/json, text/event-stream", ...extras?.headers };
    const body = { jsonrpc: "2.0", ...message };
    const response = await this.request("POST", `/mcp/${server}`, { ...extras, headers, body });
    const text = await response.text();
    const reply = JSON.parse(text.match(/\{.*\}/g)?.at(-1) ?? "{}");
    const problem = new Error(`${message.method} at ${this.host}: ${response.status} ${text}`);
    if (!response.ok || reply.error) throw Object.assign(problem, { status: response.status });
    return { headers: response.headers, result: reply.result };
  }

  /**
   * Calls a tool in revision 2026-07-28, and gives its result. It has the agent's key, so the admin may decide on it.
   * @param {string} server
   * @param {{name: string} & Record<string, unknown>} params
   * @param {Extras} [extras]
   */
  async call(server, params, extras) {
    const method = "tools/call";
    const _meta = {
      "io.modelcontextprotocol/protocolVersion": REVISION.modern,
      "io.modelcontextprotocol/clientCapabilities": { elicitation: { form: {} } },
    };
    const headers = { "mcp-protocol-version": REVISION.modern, "mcp-method": method, "mcp-name": params.name };
    const message = { id: 1, method, params: { ...params, _meta } };
    return (await this.mcp(server, message, { key: this.#key("agent"), ...extras, headers })).result;
  }
}
