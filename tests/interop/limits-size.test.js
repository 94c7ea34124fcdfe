// limits.message at every door, in a daemon with less memory than the message that is far over it.

import assert from "node:assert/strict";
import { tmpdir } from "node:os";
import { after, before, test } from "node:test";

import { towline } from "./support/approvals.js";
import { BULK, serveBulk, uncapped } from "./support/bulk.js";
import { Daemon } from "./support/daemon.js";
import { MIB, PAD, padded } from "./support/padding.js";
import { assertServing, call, FRAMINGS, HELLO, postRaw, relayRaw, sendRaw, STATELESS } from "./support/raw.js";
import { post as postRest } from "./support/rest.js";

const LIMIT = 2 * MIB;
// The cap counts what is only reserved too. On a busy machine that is dozens of threads, with 2 MiB of stack each.
const MEMORY = 256 * MIB;
const FAR_OVER = MEMORY + MIB;

const FILLED = /"text":"xxx/;
const NAMED = new RegExp(`limit of ${LIMIT} bytes; raise limits.message`);
const TOO_LARGE = new RegExp(`^413 .*${NAMED.source}`);
const CLOSED = /^closed 1009 .*limits\.message/;

const daemon = new Daemon({
  servers: { bulk: BULK, ...(await serveBulk({ after })) },
  agents: { dev: { ...uncapped("bulk-agent.js"), cwd: tmpdir() } },
  bridge: { fill: { tool: "bulk/fill" } },
  limits: { message: LIMIT },
  memory: MEMORY,
});
before(() => daemon.start());
after(() => daemon.dispose());

const post = async (...args) => (await postRaw(daemon, ...args)).answer;

/** Gives an agent one turn, and all that it and its transcript then tell. */
function takeTurn(prompt) {
  const { status, stdout, stderr } = daemon.cli("agent", "send", "dev", prompt);
  const run = JSON.parse(towline(daemon, "agent", "list", "--json")).items[0].run_id;
  const transcript = daemon.cli("agent", "transcript", run).stdout;
  daemon.cli("agent", "stop", "dev");
  return `exit ${status} ${stderr} ${stdout.slice(-300)} ${transcript.slice(-300)}`;
}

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
  {
    path: "/ws/mcp",
    message: { jsonrpc: "2.0", id: 1, method: "execute", params: { command: "true" }, PAD },
    served: /"runId"/,
    framings: ["in one frame", "in fragments"],
  },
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
  ...SOCKETS.flatMap(({ path, message, served, framings = Object.keys(FRAMINGS) }) =>
    framings.map((framing) => ({
      door: `a message to ${path} ${framing}`,
      send: (bytes) => sendRaw(daemon, path, padded(message, bytes), framing),
      served,
      refused: CLOSED,
    })),
  ),
  ...Object.entries({ bulk: "on stdio", json: "as JSON", events: "as an event" }).map(([server, how]) => ({
    door: `a server's reply ${how}`,
    send: (bytes) => post(`/mcp/${server}`, [JSON.stringify(call({ bytes }))], { headers: STATELESS }),
  })),
  { door: "a line to towline stdio", send: (bytes) => relayRaw(daemon, padded(call({ PAD }), bytes), MEMORY) },
  { door: "an agent's words", send: (bytes) => takeTurn(`say ${bytes}`), served: /^exit 0 .*xxx/s },
  { door: "the end of an agent's turn", send: (bytes) => takeTurn(`end ${bytes}`), served: /^exit 0 / },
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

test("stored results of approved calls take no memory, at a start or in a list", async (t) => {
  const options = { rules: [{ on: "tool:*", when: "has(args.n)", then: "ask" }], approvals: { hold: "1ms" } };
  const daemon = await Daemon.forTest(t, { servers: { bulk: BULK }, memory: 128 * MIB, ...options });
  const asAgent = { asRunner: () => ({ url: daemon.url, headers: { Authorization: `Bearer ${daemon.http().key}` } }) };
  for (let n = 0; n < 50; n++) {
    const body = [JSON.stringify(call({ n, bytes: 3 * MIB }))];
    const send = async () => (await postRaw(asAgent, "/mcp/bulk", body, { headers: STATELESS })).answer;
    const [, id] = (await send()).match(/\(approval (\w+)\)/);
    await postRest(daemon, `approvals/${id}/decision`, { status: "approved" });
    assert.match(await send(), /^200 /);
  }
  await daemon.crashAndRestart();
  const { items } = JSON.parse(towline(daemon, "approvals", "--all", "--json"));
  assert.equal(items.filter(({ use }) => use === "finished").length, 50);
  await assertServing(daemon);
});
