// Messages to an agent that asks for permission, and signals in plans that become messages to another.

import assert from "node:assert/strict";
import { renameSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";

import { marksIn } from "../journal.js";
import { decide, findPending } from "./person.js";

/** @import { Work } from "../crew.js" */
/** @import { World } from "../world.js" */

/** @param {{state: string}} message */
const hasEnded = ({ state }) => state === "done" || state === "dead";

/**
 * Waits for a message's end, and checks its reply. Gives whether it was done.
 * @param {World} world
 * @param {string} id
 * @param {string[]} marks What the agent should have done.
 * @param {number} since
 */
async function finish(world, id, marks, since) {
  const { journal } = world;
  const message = await world.shows(`messages/${id}?wait=5`, hasEnded);
  journal.acknowledge("messages", message, ["text", "state", "reply", "finished_at"]);
  const [done, replied, own] = [message.state === "done", marksIn(message.reply ?? ""), marksIn(message.text)];
  if (replied.some((mark) => !own.includes(mark))) {
    journal.breach("routed", `a message has another's reply: ${JSON.stringify(message)}`);
  }
  // The daemon's death is no excuse: the turn goes on without it.
  const expected = marks.join("") + (marks.length < new Set(own).size ? " No. " : "");
  if (done ? message.reply !== expected : !world.wasHarmed(since, ["keeper", "disk"])) {
    journal.breach("kept", `a message should have been answered with ${marks}: ${JSON.stringify(message)}`);
  }
  for (const mark of replied) journal.done.add(mark);
  if (!done) journal.count("messages, dead");
  return done;
}

/**
 * @param {"approved" | "rejected"} status What becomes of the agent's request.
 * @returns {Work}
 */
export const message =
  (status) =>
  async ({ world }) => {
    const { journal } = world;
    const since = performance.now();
    const [prompt, deed] = [journal.mark("prompt"), journal.mark("deed", { gated: true })];
    const request = { body: { to: "dev", text: `${prompt} ${deed}` }, headers: { "idempotency-key": prompt } };
    const send = async () =>
      (await world.insist(`${prompt} to be taken`, () => world.api("messages", request))).items[0];
    const sent = await send();
    journal.acknowledge("messages", sent, ["text", "created_at"]);
    if ((await send()).id !== sent.id) journal.breach("once", `${prompt} became two messages`);

    const approval = await world.insist(
      `the request for ${deed}`,
      async () => (await findPending(world, deed)) ?? hasEnded(await world.api(`messages/${sent.id}`)),
    );
    if (approval.id) await decide(world, approval.id, { status }, deed);
    const marks = status === "approved" ? [prompt, deed] : [prompt];
    if (await finish(world, sent.id, marks, since)) journal.count(`messages, request ${status}`);
  };

/** @type {Work} */
export async function signal({ world }) {
  const since = performance.now();
  const mark = world.journal.mark("signal");
  const [draft, plan] = [join(world.folder, "draft"), join(world.plans, `${mark}.md`)];
  writeFileSync(draft, `# A plan\n\n## progress\n[tr] ${mark} | soak | 2026-01-02T10:00:00Z\n`);
  renameSync(draft, plan);
  try {
    const isOwn = (/** @type {{text: string}} */ { text }) => text.includes(mark);
    const { items } = await world.shows("messages?agent=planner&limit=3", ({ items }) => items.some(isOwn));
    assert.equal(items.filter(isOwn).length, 1, `${mark} became two messages`);
    if (await finish(world, items.find(isOwn).id, [mark], since)) world.journal.count("signals");
  } finally {
    rmSync(plan);
  }
}
