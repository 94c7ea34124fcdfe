// A follower of the event feed that keeps dropping its connection, and comes back with its cursor.

import assert from "node:assert/strict";

import { CutOff, eventsIn, pour, read } from "../http.js";

/** @import { World } from "../world.js" */

const VISIT_MS = 200;

/**
 * Reads on for a moment.
 * @param {{world: World}} job
 */
export async function readEvents({ world }) {
  const { feed, journal } = world;
  const response = await world.open(`events?after=${feed.cursor}`);
  if (response.statusCode !== 200) assert.fail(`events: ${await read(response)}`);

  let [rest, left] = ["", false];
  const timer = setTimeout(() => {
    left = true;
    response.destroy();
  }, VISIT_MS);
  try {
    await pour(response, (text) => {
      rest += text;
      for (const { event, cursor, data } of eventsIn(rest)) {
        // A reset that skips nothing stands for a change to a plan that a full disk could not take.
        const isGap = event === "reset" && Number(cursor) !== Number(feed.cursor) + 1;
        if (isGap) journal.breach("kept", `the feed could not go on from ${feed.cursor}`);
        else if (feed.cursors.has(cursor)) journal.breach("once", `the event ${cursor} came twice`);
        feed.cursor = cursor;
        feed.cursors.add(cursor);
        feed.changes.add(`${data?.id} ${data?.state}`);
        journal.count("events");
      }
      rest = rest.slice(rest.lastIndexOf("\n") + 1);
    });
  } catch (error) {
    if (!(left && error instanceof CutOff)) throw error;
  } finally {
    clearTimeout(timer);
  }
}
