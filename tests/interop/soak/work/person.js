// The person who decides. Each mark is approved at most once, so a second run of it is always Towline's doing.

import assert from "node:assert/strict";

/** @import { World } from "../world.js" */

/**
 * The pending approval whose arguments have this mark, if there is one.
 * @param {World} world
 * @param {string} mark
 */
export async function findPending(world, mark) {
  const pending = await world.list("approvals", { state: "pending" });
  const approval = pending.find((approval) => JSON.stringify(approval.arguments).includes(mark));
  if (approval) world.journal.acknowledge("approvals", approval, ["action", "arguments", "caller"]);
  return approval;
}

/**
 * False if the approval was withdrawn first.
 * @param {World} world
 * @param {string} id
 * @param {{status: string, arguments?: object}} decision
 * @param {string} mark What may run, unless it is rejected.
 */
export async function decide(world, id, decision, mark) {
  const { journal } = world;
  if (decision.status !== "rejected") journal.allow(mark);
  const request = { body: { ...decision, notes: mark }, orConflict: true };
  const approval = await world.insist(`a decision on ${id}`, () => world.api(`approvals/${id}/decision`, request));
  if (approval.conflict) {
    assert.match(approval.conflict, /withdrawn/);
    return false;
  }
  assert.equal(approval.state, decision.status);
  journal.acknowledge("approvals", approval, ["notes", "final_arguments", "decided_by", "decided_at"]);
  journal.decisions.set(id, decision.status);
  return true;
}
