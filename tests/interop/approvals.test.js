// Calls that wait for a person, made by the official TypeScript clients with their default time-outs.

import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";

import { approveWhileHeld, assertUsedOnce, onlyPending, towline } from "./support/approvals.js";
import { connect } from "./support/clients.js";
import { Daemon } from "./support/daemon.js";
import { ERAS, EVERYTHING } from "./support/eras.js";
import { temporaryFolder } from "./support/folders.js";
import { PATIENCE_MS } from "./support/wait.js";

const APPEND = { name: "append", arguments: { line: "cast off" } };

const askFor = (tool) => [{ on: `tool:default/${tool}`, then: "ask" }];

/** The ledger server, and what its tool has written. */
function newLedger(t) {
  const file = join(temporaryFolder(t), "ledger");
  writeFileSync(file, "");
  return {
    server: { command: process.execPath, args: [join(import.meta.dirname, "fixtures/ledger.js"), file] },
    written: () => readFileSync(file, "utf8"),
  };
}

// One client sits out the default hold, to show that it ends before the client gives up at 60 s.
for (const { era, approvals, heldMs } of [
  { era: "legacy", approvals: undefined, heldMs: 50_000 },
  { era: "modern", approvals: { hold: "1s" }, heldMs: 1000 },
]) {
  test(`a ${era} client is told "pending", and its repeat after a crash and an approval runs once`, async (t) => {
    const ledger = newLedger(t);
    const daemon = await Daemon.forTest(t, { only: ledger.server, rules: askFor("append"), approvals });
    async function open() {
      const { client } = await connect(t, era, daemon.http());
      // The client checks a result against the output schema of a tool that it has listed.
      assert.ok((await client.listTools()).tools[0].outputSchema);
      return client;
    }

    const first = await open();
    const sentAt = performance.now();
    const answer = await first.callTool(APPEND);
    assert.ok(performance.now() - sentAt >= heldMs, `answered before the hold was over: ${JSON.stringify(answer)}`);
    const approval = await onlyPending(daemon);
    assert.equal(approval.action, "tool:default/append");
    assert.deepEqual(approval.arguments, APPEND.arguments);
    assert.equal(answer.isError, true);
    assert.equal(answer.structuredContent, undefined);
    assert.equal(answer.content.length, 1);
    assert.match(answer.content[0].text, /\bpending\b/);
    assert.ok(answer.content[0].text.includes(approval.id), answer.content[0].text);

    await daemon.stop("SIGKILL");
    await first.close();
    await daemon.start();

    assert.equal((await onlyPending(daemon)).id, approval.id);
    towline(daemon, "approve", approval.id);
    const second = await open();
    assert.equal(ledger.written(), "", "the tool ran while nobody was waiting for it");

    const result = await second.callTool(APPEND);
    assert.deepEqual(result.structuredContent, { lines: 1 }, JSON.stringify(result));
    await assertUsedOnce(daemon, approval);
    await daemon.stop();
    assert.equal(ledger.written(), "cast off\n");
  });
}

for (const era of ERAS) {
  test(`with one rule, a ${era} client's call through towline stdio waits for towline approve`, async (t) => {
    const ledger = newLedger(t);
    const daemon = await Daemon.forTest(t, { only: ledger.server, rules: askFor("append") });
    const { client } = await connect(t, era, daemon.stdio());
    await client.listTools();

    const result = await approveWhileHeld(daemon, client.callTool(APPEND), (approval) => {
      assert.deepEqual(approval.arguments, APPEND.arguments);
      assert.equal(ledger.written(), "");
    });
    assert.deepEqual(result.structuredContent, { lines: 1 }, JSON.stringify(result));
    assert.equal(ledger.written(), "cast off\n");
  });
}

// The client repeats the call with each answer. To a legacy server that is one open call; a modern one gets each.
for (const { serverEra, tool, questions, expected } of [
  { serverEra: "legacy", tool: "trigger-elicitation-request", questions: 1, expected: /- Name: Ishmael/ },
  { serverEra: "modern", tool: "trigger-elicitation-request", questions: 1, expected: /- Name: Ishmael/ },
  { serverEra: "modern", tool: "trigger-multi-step-elicitation", questions: 2, expected: /^Ishmael's .* is green/ },
]) {
  test(`one approval covers a modern client's answers to a ${serverEra} server's ${tool}`, async (t) => {
    // A second approval would be left undecided, and so fail the call once this hold is over.
    const approvals = { hold: `${PATIENCE_MS / 1000}s` };
    const daemon = await Daemon.forTest(t, { only: EVERYTHING[serverEra], rules: askFor(tool), approvals });
    const { call, inbox } = await connect(t, "modern", daemon.http());

    const text = await approveWhileHeld(daemon, call(tool), () => {
      assert.deepEqual(inbox.received("elicitation/create"), []);
    });
    assert.match(text, expected);
    assert.equal(inbox.received("elicitation/create").length, questions);
  });
}
