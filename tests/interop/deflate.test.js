// permessage-deflate with Python's websockets, which compresses all that it sends once that is agreed on.

import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { join } from "node:path";
import { test } from "node:test";
import { promisify } from "node:util";

import { Daemon } from "./support/daemon.js";
import { EVERYTHING, REVISION } from "./support/eras.js";
import { PYTHON } from "./support/python.js";

const CLIENT = join(import.meta.dirname, "support/deflate.py");

/** About 2 MB, with no line twice. */
const LARGE = Array.from({ length: 60_000 }, (_, line) => `line ${line} of the ship's log ⚓`).join("\n");

// The second large message follows a small one, which is sent plain, so both sides must keep their windows in step.
const MESSAGES = [LARGE, "ahoy", LARGE];

const ENDPOINTS = [
  {
    path: "/mcp",
    route: (daemon) => daemon.websocket(),
    subprotocols: ["mcp"],
    request: (id, message) => ({
      jsonrpc: "2.0",
      id,
      method: "tools/call",
      params: {
        name: "echo",
        arguments: { message },
        _meta: {
          "io.modelcontextprotocol/protocolVersion": REVISION.modern,
          "io.modelcontextprotocol/clientCapabilities": {},
        },
      },
    }),
    resultKey: "result",
  },
  {
    path: "/ws",
    route: (daemon) => daemon.typed(),
    subprotocols: [],
    request: (id, message) => ({ type: "echo", id, message }),
    resultKey: "data",
  },
];

for (const { path, route, subprotocols, request, resultKey } of ENDPOINTS) {
  test(`${path} agrees on permessage-deflate, and large messages pass both ways, compressed and whole`, async (t) => {
    const bridge = { echo: { tool: "default/echo", arguments: "$" } };
    const daemon = await Daemon.forTest(t, { servers: { default: EVERYTHING.modern }, bridge });
    const { url, key } = route(daemon);
    const options = { env: { ...process.env, TOWLINE_TOKEN: key }, signal: t.signal, maxBuffer: Infinity };
    const running = promisify(execFile)(PYTHON, [CLIENT, url, ...subprotocols], options);
    running.child.stdin.end(JSON.stringify(MESSAGES.map((message, id) => request(id, message))));
    const { extensions, replies } = JSON.parse((await running).stdout);

    assert.deepEqual(extensions, ["permessage-deflate"]);
    for (const [id, message] of MESSAGES.entries()) {
      const { reply, wireBytes } = replies[id];
      // A failed `equal` would print megabytes.
      assert.ok(reply[resultKey]?.content[0].text === `Echo: ${message}`, JSON.stringify(reply).slice(0, 500));
      assert.ok(wireBytes < LARGE.length / 4, `reply ${id} took ${wireBytes} bytes`);
    }
  });
}
