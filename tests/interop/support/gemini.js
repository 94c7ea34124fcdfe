// The real Gemini CLI, untouched by the user's own settings, and a model on loopback that says what a test tells it to.

import { once } from "node:events";
import { mkdirSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { json } from "node:stream/consumers";

/** @import { IncomingMessage, ServerResponse } from "node:http" */
/** @import { AddressInfo } from "node:net" */

/** @typedef {{text?: string, functionCall?: object, functionResponse?: {response: object}}} Part */

const CLI = join(import.meta.dirname, "../node_modules/@google/gemini-cli/bundle/gemini.js");

const SETTINGS = {
  security: { auth: { selectedType: "gemini-api-key" } },
  general: { enableAutoUpdate: false, enableAutoUpdateNotification: false },
  privacy: { usageStatisticsEnabled: false },
  telemetry: { enabled: false },
};

/** What the model reports with each answer. */
export const USAGE = { promptTokenCount: 10, candidatesTokenCount: 3, totalTokenCount: 13 };

export class Model {
  /** @type {Part[]} Its next answers, one for each request. */
  script = [];
  /** @type {object | undefined} The last result of a tool that it was shown. */
  toolResult;
  #server = createServer((request, response) => this.#answer(request, response).catch(() => response.destroy()));

  /** Gives its URL. */
  async listen() {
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
    const { contents } = /** @type {{contents: {parts: Part[]}[]}} */ (await json(request));
    const part = request.url?.includes(":streamGenerateContent") && this.script.shift();
    if (!part) return void response.writeHead(400).end(`the script has no answer to ${request.url}`);
    this.toolResult = contents.at(-1)?.parts.at(-1)?.functionResponse?.response;
    const candidates = [{ content: { role: "model", parts: [part] }, finishReason: "STOP" }];
    response.writeHead(200, { "Content-Type": "text/event-stream" });
    response.end(`data: ${JSON.stringify({ candidates, usageMetadata: USAGE })}\n\n`);
  }
}

/**
 * Gives an `[agents.NAME]` table.
 * @param {{home: string, cwd: string, modelUrl: string}} where `home` is an empty folder.
 */
export function gemini({ home, cwd, modelUrl }) {
  mkdirSync(join(home, ".gemini"));
  writeFileSync(join(home, ".gemini/settings.json"), JSON.stringify(SETTINGS));
  return {
    command: process.execPath,
    args: [CLI, "--acp", "--model", "gemini-2.5-flash"],
    cwd,
    inherit_env: false,
    env: {
      PATH: process.env.PATH ?? "",
      HOME: home,
      TMPDIR: home,
      GEMINI_API_KEY: "dummy",
      GEMINI_CLI_TRUST_WORKSPACE: "true",
      GOOGLE_GEMINI_BASE_URL: modelUrl,
    },
  };
}
