// The person who decides, at the command line.

import assert from "node:assert/strict";

import { PATIENCE_MS, until } from "./wait.js";

/** @import { Daemon } from "./daemon.js" */

/** @typedef {{id: string, action: string, arguments: unknown, state: string, use?: string}} Approval */

/**
 * Runs a command that must succeed, and gives its output.
 * @param {Daemon} daemon
 * @param {string[]} args
 */
export function towline(daemon, ...args) {
  const { status, stdout, stderr } = daemon.cli(...args);
  assert.equal(status, 0, `towline ${args.join(" ")}: ${stderr}`);
  return stdout;
}

/**
 * Waits for the inbox to hold something, which must be one approval.
 * @param {Daemon} daemon
 * @returns {Promise<Approval>}
 */
export async function onlyPending(daemon) {
  const [approval, ...others] = await until("a pending approval", () => {
    const { items } = JSON.parse(towline(daemon, "approvals", "--json"));
    return items.length > 0 && items;
  });
  assert.deepEqual(others, []);
  assert.equal(approval.state, "pending");
  return approval;
}

/**
 * Fails unless this is the only approval that there has been, and its one use is over.
 * @param {Daemon} daemon
 * @param {Approval} approval
 */
export async function assertUsedOnce(daemon, { id }) {
  const { url, headers } = daemon.asRunner();
  const response = await fetch(`${url}/api/v1/approvals`, { headers, signal: AbortSignal.timeout(PATIENCE_MS) });
  assert.equal(response.status, 200);
  const { items } = /** @type {{items: Approval[]}} */ (await response.json());
  assert.deepEqual(
    items.map(({ id, state, use }) => ({ id, state, use })),
    [{ id, state: "approved", use: "finished" }],
  );
}

/**
 * Waits for a call's approval, lets `meanwhile` check that nothing has run, approves, and gives the call's result.
 * @template Result
 * @param {Daemon} daemon
 * @param {Promise<Result>} calling
 * @param {(approval: Approval) => void} meanwhile
 */
export async function approveWhileHeld(daemon, calling, meanwhile) {
  async function decide() {
    const approval = await onlyPending(daemon);
    meanwhile(approval);
    towline(daemon, "approve", approval.id);
    return approval;
  }
  const [result, approval] = await Promise.all([calling, decide()]);
  await assertUsedOnce(daemon, approval);
  return result;
}
