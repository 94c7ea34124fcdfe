// A crowd that comes at once gets exactly the places that a limit has, and the rest are told its name.

import assert from "node:assert/strict";
import { test } from "node:test";

import { BULK } from "./support/bulk.js";
import { Daemon } from "./support/daemon.js";
import { MIB } from "./support/padding.js";
import { assertServing, call, HELLO, postRaw, STATELESS } from "./support/raw.js";
import { post } from "./support/rest.js";

const PLACES = 3;
const CROWD = 60;

const CASES = [
  {
    limit: "sessions",
    enter: (daemon) => postRaw(daemon, "/mcp/bulk", [HELLO]),
    admitted: /"serverInfo"/,
  },
  {
    limit: "processes",
    options: { servers: { bulk: BULK, own: { ...BULK, isolation: "client" } } },
    enter: (daemon) => postRaw(daemon, "/mcp/own", [HELLO]),
    admitted: /"serverInfo"/,
  },
  {
    limit: "runs",
    enter: (daemon) => postRaw(daemon, "/api/v1/runs", [JSON.stringify({ command: "cat", stdin: true })]),
    admitted: /^201 /,
    leave: (daemon, answer) => post(daemon, `runs/${JSON.parse(answer.slice("201 ".length)).id}/cancel`),
  },
  {
    limit: "approvals",
    options: { rules: [{ on: "tool:*", when: "has(args.n)", then: "ask" }], approvals: { hold: "1ms" } },
    enter: (daemon, n) => postRaw(daemon, "/mcp/bulk", [JSON.stringify(call({ n }))], { headers: STATELESS }),
    admitted: /is pending/,
  },
];

for (const { limit, options, enter, admitted, leave } of CASES) {
  test(`limits.${limit} admits ${PLACES} of ${CROWD} that come at once, and other calls go on`, async (t) => {
    const limits = { [limit]: PLACES };
    const daemon = await Daemon.forTest(t, { servers: { bulk: BULK }, limits, memory: 128 * MIB, ...options });
    const answers = await Promise.all(Array.from({ length: CROWD }, async (_, n) => (await enter(daemon, n)).answer));
    const { inside = [], outside = [] } = Object.groupBy(answers, (it) => (admitted.test(it) ? "inside" : "outside"));
    try {
      assert.equal(inside.length, PLACES);
      for (const answer of outside) assert.ok(answer.includes(`limits.${limit}`), answer);
      await assertServing(daemon);
    } finally {
      await Promise.all(inside.map((answer) => leave?.(daemon, answer)));
    }
  });
}

test("limits.rate serves a second's worth at once, refuses a flood by name, and spares other keys", async (t) => {
  const daemon = await Daemon.forTest(t, { servers: { bulk: BULK }, limits: { rate: PLACES }, memory: 128 * MIB });
  const headers = { ...STATELESS, authorization: `Bearer ${daemon.http().key}` };
  const send = async () => (await postRaw(daemon, "/mcp/bulk", [JSON.stringify(call({}))], { headers })).answer;
  const burst = (length) => Promise.all(Array.from({ length }, send));

  for (const answer of await burst(PLACES)) assert.match(answer, /^200 /);
  const refusals = (await burst(CROWD)).filter((answer) => !answer.startsWith("200 "));
  assert.notEqual(refusals.length, 0);
  for (const answer of refusals) assert.match(answer, /^429 .*3 requests a second \(limits.rate/);
  await assertServing(daemon);
});
