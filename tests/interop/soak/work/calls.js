// Calls that the rules allow, from clients that all use the same ids and are answered out of order.

import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";

import { ERAS } from "../../support/eras.js";
import { together } from "../crew.js";
import { CutOff } from "../http.js";
import { answerTo, callOnce, DOORS, toolCall } from "../mcp.js";

/** @import { Work } from "../crew.js" */
/** @import { World } from "../world.js" */

const IDS = [1, 2, 3, 4];
const PAUSE_MS = 100;

/**
 * Notes an answer that must be the mark `times` over.
 * @param {World} world
 * @param {{mark: string, times?: number}} args
 * @param {{text: string, isError: boolean}} answer
 */
export function accept(world, { mark, times = 1 }, { text, isError }) {
  if (isError) throw new CutOff(`${mark} failed: ${text}`);
  assert.ok(text === mark.repeat(times), `${mark} was answered with ${text.length} bytes: ${text.slice(0, 200)}`);
  world.journal.done.add(mark);
}

/**
 * Waits until every server answers.
 * @param {World} world
 */
export function serversAnswer(world) {
  /** @param {string} server */
  async function answers(server) {
    const args = { mark: world.journal.mark("call") };
    accept(world, args, await callOnce(world, "stateless", server, toolCall(1, "free", args)));
    return true;
  }
  return together(ERAS.map((server) => world.insist(`the server ${server}`, () => answers(server))));
}

/**
 * @param {import("../mcp.js").Door} door
 * @returns {Work}
 */
export const calls =
  (door) =>
  async ({ world, dice }) => {
    const [server, merged, volleys] = [dice.pick(ERAS), dice.below(2), 1 + dice.below(5)];
    const client = await DOORS[door](world, merged ? undefined : server);

    /** @param {number} id */
    async function callWith(id) {
      const args = { mark: world.journal.mark("call"), ms: dice.below(40), times: dice.below(20) ? 1 : 1000 };
      const call = toolCall(id, merged ? `${dice.pick(ERAS)}__free` : "free", args);
      accept(world, args, answerTo(world, call, await client.exchange(call)));
      world.journal.count(`calls, ${door}`);
    }

    try {
      for (let volley = 0; volley < volleys; volley++) {
        if (volley) await sleep(PAUSE_MS);
        await together(IDS.map(callWith));
      }
    } finally {
      await client.close().catch(() => {});
    }
  };
