// limits.message at every door, in a daemon with less memory than the message that is far over it.

import assert from "node:assert/strict";
import { after, before, test } from "node:test";

import { BULK, serveBulk } from "./support/bulk.js";
import { Daemon } from "./support/daemon.js";
import { MIB, PAD, padded } from "./support/padding.js";
import { assertServing, call, HELLO, postRaw, sendRaw, STATELESS } from "./support/raw.js";

const LIMIT = 2 * MIB;
const MEMORY = 96 * MIB;
const FAR_OVER = MEMORY + MIB;

const FILLED = /"text":"xxx/;
const NAMED = new RegExp(`limit of ${LIMIT} bytes; raise limits.message`);
const TOO_LARGE = new RegExp(`^413 .*${NAMED.source}`);
const CLOSED = /^closed 1009 /;

const daemon = new Daemon({
  servers: { bulk: BULK, ...(await serveBulk({ after })) },
  bridge: { fill: { tool: "bulk/fill" } },
  limits: { message: LIMIT },
  memory: MEMORY,
});
before(() => daemon.start());
after(() => daemon.dispose());

const post = async (...args) => (await postRaw(daemon, ...args)).answer;

const BODIES = [
  {
    door: "a stateless request",
    send: (bytes, chunked) => post("/mcp/bulk", padded(call({ PAD }), bytes), { headers: STATELESS, chunked }),
  },
  {
    door: "a session's request",
    async send(bytes, chunked) {
      const headers = { "mcp-session-id": (await postRaw(daemon, "/mcp/bulk", [HELLO])).session };
      return post("/mcp/bulk", padded(call({ PAD }, { inSession: true }), bytes), { headers, chunked });
    },
  },
  {
    door: "a REST request",
    send: (bytes, chunked) =>
      post("/api/v1/policy/test", padded({ action: "tool:bulk/fill", arguments: { PAD } }, bytes), { chunked }),
    served: /^200 .*"allow"/,
  },
];

const SOCKETS = [
  { path: "/mcp/bulk", message: call({ PAD }) },
  { path: "/ws", message: { type: "fill", PAD } },
];

const DOORS = [
  ...BODIES.flatMap(({ door, send, served }) =>
    [false, true].map((chunked) => ({
      door: `${door} ${chunked ? "in chunks" : "with a length"}`,
      send: (bytes) => send(bytes, chunked),
      served,
      refused: TOO_LARGE,
    })),
  ),
  ...SOCKETS.map(({ path, message }) => ({
    door: `a message to ${path} deflated`,
    send: (bytes) => sendRaw(daemon, path, padded(message, bytes), "deflated"),
    refused: CLOSED,
  })),
  ...Object.entries({ bulk: "on stdio", json: "as JSON", events: "as an event" }).map(([server, how]) => ({
    door: `a server's reply ${how}`,
    send: (bytes) => post(`/mcp/${server}`, [JSON.stringify(call({ bytes }))], { headers: STATELESS }),
  })),
];

for (const { door, send, served = FILLED, refused = NAMED } of DOORS) {
  test(`${door} passes just under the limit, and is refused just over and far over it`, async (t) => {
    t.after(() => daemon.explainFailure(t));
    // A failed `match` would print megabytes.
    const start = async (bytes) => (await send(bytes)).slice(0, 1000);
    assert.match(await start(LIMIT - 16), served);
    assert.match(await start(LIMIT + 1), refused);
    assert.match(await start(FAR_OVER), refused);
    await assertServing(daemon);
  });
}
