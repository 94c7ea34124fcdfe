// A mock model on loopback for real coding agents. It is their proxy too, and so refuses all else that they try to reach.

import { once } from "node:events";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";

import { DIALECTS } from "./dialects.js";
import { nextStep } from "./script.js";

/** @import { IncomingMessage, ServerResponse } from "node:http" */
/** @import { AddressInfo } from "node:net" */
/** @import { Said } from "./script.js" */

export { scripted, USAGE } from "./script.js";

export class Model {
  /** @type {Said[]} The conversation that it was last shown with tools to use. */
  conversation = [];
  /** The URL and the body of that request. */
  request = "";
  /** The key that came with that request. */
  key = "";
  #server = createServer((request, response) => {
    this.#answer(request, response).catch((error) => response.destroy(error));
  });

  /** Gives its URL. */
  async listen() {
    this.#server.on("connect", (_request, socket) => socket.on("error", () => {}).end("HTTP/1.1 403 Forbidden\r\n\r\n"));
    await once(this.#server.listen(0, "127.0.0.1"), "listening");
    return `http://127.0.0.1:${/** @type {AddressInfo} */ (this.#server.address()).port}`;
  }

  close() {
    this.#server.close().closeAllConnections();
  }

  /**
   * @param {IncomingMessage} request
   * @param {ServerResponse} response
   */
  async #answer(request, response) {
    const dialect = DIALECTS.find(({ path }) => request.method === "POST" && path.test(request.url ?? ""));
    if (!dialect) return void response.writeHead(404).end(`the mock model has no ${request.method} ${request.url}`);
    const body = /** @type {{tools?: unknown[]}} */ (await json(request));
    // A request with no tools is one of the agent's own, such as for a title.
    const hasTools = Boolean(body.tools?.length);
    if (hasTools) {
      this.conversation = dialect.read(body);
      this.request = `${request.url} ${JSON.stringify(body)}`;
      const { authorization, "x-api-key": anthropic, "x-goog-api-key": google } = request.headers;
      this.key = String(anthropic ?? google ?? authorization?.replace("Bearer ", ""));
    }
    const step = hasTools ? nextStep(this.conversation) : { text: "ok" };
    response.writeHead(200, { "Content-Type": "text/event-stream" });
    response.end(dialect.answer(step).join(""));
  }
}
