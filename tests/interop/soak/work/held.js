// Tool calls and file proposals that wait for a person.

import assert from "node:assert/strict";

import { ERAS } from "../../support/eras.js";
import { together } from "../crew.js";
import { CutOff } from "../http.js";
import { callOnce, DOOR_NAMES, toolCall } from "../mcp.js";
import { accept } from "./calls.js";
import { decide, findPending } from "./person.js";

/** @import { Work } from "../crew.js" */
/** @import { World } from "../world.js" */

/**
 * Calls until the answer is "pending", and gives the approval, which must be there from then on.
 * @param {World} world
 * @param {string} mark
 * @param {() => Promise<{text: string}>} call
 */
async function ask(world, mark, call) {
  await world.insist(`${mark} to be held`, async () => {
    const { text } = await call();
    if (!text.includes("pending")) throw new CutOff(`${mark} was answered: ${text}`);
    return true;
  });
  const [approval] = await world.insist("the inbox", async () => [await findPending(world, mark)]);
  if (!approval) world.journal.breach("kept", `${mark} was answered as pending, but is not in the inbox`);
  assert.ok(approval);
  return String(approval.id);
}

/**
 * Each repeat of the call comes from a new client, by any door.
 * @param {"approved" | "modified" | "rejected" | "left"} status
 * @returns {Work}
 */
export const heldCall =
  (status) =>
  async ({ world, dice }) => {
    const { journal } = world;
    const server = dice.pick(ERAS);
    const asked = { mark: journal.mark("held", { gated: true }), ms: dice.below(150) };
    const edit = status === "modified" ? { ...asked, mark: journal.mark("edited", { gated: true }) } : undefined;
    const final = edit ?? asked;
    const request = toolCall(1, "gated", asked);
    const call = () => callOnce(world, dice.pick(DOOR_NAMES), server, request, [asked.mark, final.mark]);

    const id = await ask(world, asked.mark, call);
    if (status === "left") return journal.count("held calls, left");

    const outcome = () =>
      world.insist(`the outcome of ${asked.mark}`, async () => {
        const answer = await call();
        return answer.text.includes("pending") && answer.text.includes(id) ? undefined : answer;
      });
    const deciding = decide(world, id, { status, arguments: edit }, final.mark);
    // The decision comes while the caller waits, or while it is away.
    const waiting = dice.below(2) ? outcome() : deciding.then(outcome);
    await together([deciding, waiting]);

    const answer = await waiting;
    if (status !== "rejected") accept(world, final, answer);
    else if (!answer.isError || !answer.text.includes(final.mark)) throw new CutOff(`no rejection: ${answer.text}`);
    journal.count(`held calls, ${status}`);
  };

/**
 * @param {"approved" | "rejected"} status
 * @returns {Work}
 */
export const proposal =
  (status) =>
  async ({ world, dice }) => {
    const mark = world.journal.mark("proposal", { gated: true });
    const request = toolCall(1, "pipelock-block", { allowlist: `${mark}\n`, justification: "It is needed." });
    const id = await ask(world, mark, () => callOnce(world, dice.pick(DOOR_NAMES), "supervise", request));
    assert.ok(await decide(world, id, { status }, mark));
    if (status === "approved") {
      const approval = await world.shows(`approvals/${id}`, ({ use }) => use === "finished" || use === "unknown");
      if (approval.error || approval.use === "unknown") throw new CutOff(`not applied: ${JSON.stringify(approval)}`);
      world.journal.done.add(mark);
    }
    world.journal.count(`proposals, ${status}`);
  };
