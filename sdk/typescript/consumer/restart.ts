// A program that uses the installed package. `tests/interop/sdk.test.js` runs it, and kills and restarts the daemon when
// it asks. It must then exit by itself.

import assert from "node:assert/strict";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";

import { type Events, MCPClient } from "@towline/sdk";

const { URL: url = "", KEY: apiKey, GATE: gate = "" } = process.env;
const NAMES = ["agent-status", "approval-update", "message-update", "prp-update", "run-status", "reset"] as const;

function record(client: MCPClient) {
  const seen: { name: keyof Events; cursor?: string; data: object }[] = [];
  for (const name of NAMES) client.on(name, (data) => seen.push({ name, cursor: client.cursor, data }));
  return seen;
}

async function until(condition: () => boolean) {
  while (!condition()) await sleep(10);
}

async function parent(request: string) {
  process.send?.(request);
  await once(process, "message");
}

const client = new MCPClient({ url, apiKey, reconnect: true });
const [agents, plans, states] = [new Set<string>(), new Set<string>(), new Array<string>()];
client.on("connection", ({ state }) => state !== states.at(-1) && states.push(state));
client.on("agent-status", ({ id, state }) => agents.add(`${id} ${state}`));
client.on("prp-update", ({ id, status }) => plans.add(`${id} ${status}`));
const seen = record(client);
await client.connect();
const beginning = client.cursor;

// The crash comes between the two bytes of "é", and while the agent waits for an approval.
const command = String.raw`printf 'caf\303'; until [ -e ${gate} ]; do sleep .05; done; echo oops >&2; sleep .1; printf '\251\377'; exit 3`;
const run = await client.runs.start({ command });
const output = client.runs.output(run.id);
const first = await output.next();
assert.ok(!first.done);
const [fix] = await client.messages.send({ to: "dev", text: "Fix the total" });
const fixed = client.messages.wait(fix.id);
await until(() => agents.has("dev waiting"));

await parent("kill");
writeFileSync(gate, "");
const sending = client.messages.send({ to: "dev", text: "Hello" });
const rest = Array.fromAsync(output);
await parent("restart");

const chunks = [first.value, ...(await rest)];
const stdout = chunks.filter(({ stream }) => stream === "stdout");
assert.equal(Buffer.concat(stdout.map(({ bytes }) => bytes)).toString("hex"), "636166c3a9ff");
assert.equal(stdout.map(({ text }) => text).join(""), "café\ufffd");
assert.equal(chunks.find(({ stream }) => stream === "stderr")?.text, "oops\n");
assert.equal((await client.runs.get(run.id)).exit_code, 3);

for await (const { id } of client.approvals.list({ state: "pending" })) await client.approvals.approve(id);
assert.match((await fixed).reply ?? "", /That is done/);
const [hello] = await sending;
assert.equal((await client.messages.wait(hello.id)).reply, "You **said**: Hello");
assert.equal((await Array.fromAsync(client.messages.list())).length, 2);
await client.agents.stop("dev");
await until(() => plans.has("PRP-007 blocked") && agents.has("dev offline"));
client.close();

// A client that is never cut off is told exactly the same.
const witness = new MCPClient({ url, apiKey, after: beginning, reconnect: false });
const replayed = record(witness);
await until(() => replayed.length >= seen.length);
witness.close();
assert.deepEqual(seen, replayed.slice(0, seen.length));
assert.ok(seen.every(({ name }) => name !== "reset"));
assert.deepEqual(states, ["connecting", "connected", "reconnecting", "connected", "disconnected"]);
process.disconnect?.();
