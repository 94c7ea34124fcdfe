// The limit on nesting wherever JSON is read whole. Far over it, a parser that only recursed would overflow its stack.

import assert from "node:assert/strict";
import { tmpdir } from "node:os";
import { after, before, test } from "node:test";

import { BULK, uncapped } from "./support/bulk.js";
import { Daemon } from "./support/daemon.js";
import { MIB, nested, PAD } from "./support/padding.js";
import { assertServing, call, postRaw, sendRaw, STATELESS } from "./support/raw.js";

/** Leaves room for the objects around the arrays. */
const JUST_UNDER = 124;
const FAR_OVER = 200_000;

const FILLED = /"text":"xxx/;
const NAMED = /nests deeper than the limit of 128/;

const daemon = new Daemon({
  servers: { bulk: BULK, ruled: BULK, held: BULK },
  agents: { dev: { ...uncapped("bulk-agent.js"), cwd: tmpdir() } },
  bridge: { fill: { tool: "bulk/fill", arguments: "$" } },
  rules: [
    { on: "tool:ruled/*", when: "has(args.force)", then: "deny" },
    { on: "tool:held/*", then: "ask" },
    { on: "agent:read", when: "has(args.raw.rawInput)", then: "allow" },
  ],
  approvals: { hold: "1ms" },
  memory: 128 * MIB,
});
before(() => daemon.start());
after(() => daemon.dispose());

async function callNested(server, depth) {
  const headers = { ...STATELESS, authorization: `Bearer ${daemon.http().key}` };
  return (await postRaw(daemon, `/mcp/${server}`, [nested(call({ PAD }), depth)], { headers })).answer;
}

const DOORS = [
  { door: "a call that a rule reads", send: (depth) => callNested("ruled", depth) },
  { door: "a call that waits for approval", send: (depth) => callNested("held", depth), served: /is pending/ },
  {
    door: "an approver's edit",
    async send(depth) {
      const [, id] = (await callNested("held", 1)).match(/\(approval (\w+)\)/);
      const edit = nested({ status: "modified", arguments: { PAD } }, depth);
      return (await postRaw(daemon, `/api/v1/approvals/${id}/decision`, [edit])).answer;
    },
    served: /^200 .*"modified"/,
  },
  { door: "a typed message", send: (depth) => sendRaw(daemon, "/ws", [nested({ type: "fill", PAD }, depth)]) },
  {
    door: "an agent's request",
    send(depth) {
      const { stdout } = daemon.cli("agent", "send", "dev", `ask ${depth}`);
      // An agent would outlive the daemon.
      daemon.cli("agent", "stop", "dev");
      return stdout;
    },
    served: /"optionId":"allow_once"/,
  },
];

for (const { door, send, served = FILLED } of DOORS) {
  test(`${door} is refused when it nests far too deep, and passes just under the limit`, async (t) => {
    t.after(() => daemon.explainFailure(t));
    assert.match(await send(FAR_OVER), NAMED);
    assert.match(await send(JUST_UNDER), served);
    await assertServing(daemon);
  });
}

test("a call that nothing reads passes at any depth", async () => {
  assert.match(await callNested("bulk", FAR_OVER), FILLED);
});

test("a message of very many small values is answered wherever it is read whole, and the daemon lives", async () => {
  const wide = (message) => [JSON.stringify(message).replace(`"${PAD}"`, `[${'{"a":0},'.repeat(MIB / 2)}0]`)];
  const { answer } = await postRaw(daemon, "/mcp/ruled", wide(call({ PAD })), { headers: STATELESS });
  assert.match(answer, /"text":"xxx|limit of/);
  assert.match(await sendRaw(daemon, "/ws", wide({ type: "fill", PAD })), /"text":"xxx|limit of/);
  await assertServing(daemon);
});
