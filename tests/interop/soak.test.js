// The shortest soak: each kind of work and of fault once. scripts/soak runs it for longer, and with other seeds.

import assert from "node:assert/strict";
import { test } from "node:test";

import { check, judge } from "./soak/checks.js";
import { OTHERS, RESTARTS } from "./soak/faults.js";
import { PROMISES } from "./soak/journal.js";
import { PLANTS } from "./soak/plants.js";
import { diskFor, soak } from "./soak/schedule.js";
import { World } from "./soak/world.js";
import { whyNoDisk } from "./support/disk.js";
import { isRunning } from "./support/processes.js";
import { skipOutsideCi } from "./support/skip.js";

const SEED = process.env.TOWLINE_SEED ?? "1";

test(`a short soak (seed ${SEED})`, { skip: skipOutsideCi(whyNoDisk()) }, async (t) => {
  const world = new World(diskFor(0));
  t.after(() => world.close());
  await world.start();
  await soak(world, { seed: SEED, minutes: 0 });
  t.diagnostic(`the slowest work, in ms: ${JSON.stringify(world.journal.longest)}`);

  await t.test("keeps every promise through each kind of fault", async () => {
    assert.deepEqual(await judge(world), Object.fromEntries(Object.keys(PROMISES).map((promise) => [promise, []])));
    assert.deepEqual(Object.keys(world.journal.counts.faults).sort(), Object.keys({ ...RESTARTS, ...OTHERS }).sort());
  });

  for (const [promise, words] of Object.entries(PROMISES)) {
    const plants = Object.entries(PLANTS).filter(([, { breaks }]) => breaks === promise);
    await t.test(`finds that "${words}" is broken by ${plants.map(([name]) => name).join(", ")}`, async () => {
      assert.notDeepEqual(plants, []);
      for (const [, { plant }] of plants) await plant(world);
      const found = (await check(world, promise, 0)).join("\n");
      for (const [, { evidence }] of plants) assert.match(found, evidence);
    });
  }

  await t.test("leaves no process behind, not even the planted one", async () => {
    const { processes } = world.stage;
    await world.close();
    assert.deepEqual(processes.filter(isRunning), []);
  });
});
