// Usage: node server.js WITNESS
//
// A server of both eras. Its tools `free` and `gated` append their `mark` to WITNESS, report it as progress, wait `ms`,
// and answer with it `times` over. Two calls with `swap` get each other's answers.

import { spawn } from "node:child_process";
import { appendFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";

import { fromJsonSchema, McpServer } from "@modelcontextprotocol/server";
import { serveStdio } from "@modelcontextprotocol/server/stdio";

import { requiring, STRING } from "../../fixtures/schemas.js";

/** @typedef {{mark: string, ms?: number, times?: number, swap?: boolean}} Arguments */

/** @type {{mark: string, give: (mark: string) => void} | undefined} */
let unpaired;

/**
 * @param {string} mark
 * @returns {Promise<string>}
 */
async function swapped(mark) {
  const other = unpaired;
  if (!other) return new Promise((give) => (unpaired = { mark, give }));
  unpaired = undefined;
  other.give(mark);
  return other.mark;
}

function createServer() {
  const server = new McpServer({ name: "soak", version: "1.0.0" });
  for (const name of ["free", "gated"]) {
    server.registerTool(
      name,
      { inputSchema: fromJsonSchema(requiring({ mark: STRING })) },
      async (args, { mcpReq }) => {
        const { mark, ms = 0, times = 1, swap } = /** @type {Arguments} */ (args);
        appendFileSync(process.argv[2], `${mark}\n`);
        const progressToken = mcpReq._meta?.progressToken;
        if (progressToken !== undefined) {
          await mcpReq.notify({
            method: "notifications/progress",
            params: { progressToken, progress: 1, message: mark },
          });
        }
        await sleep(ms);
        return { content: [{ type: "text", text: (swap ? await swapped(mark) : mark).repeat(times) }] };
      },
    );
  }
  return server;
}

// A child in another session, which only Towline can end.
spawn("sleep", ["86400"], { detached: true, stdio: "ignore" }).unref();
serveStdio(createServer, { onerror: console.error });
