// The command behind scripts/soak. It exits 1 if a promise is broken, and 2 if it could not run.

import { randomInt } from "node:crypto";
import { parseArgs } from "node:util";

import { BINARY } from "../support/daemon.js";
import { whyNoDisk } from "../support/disk.js";
import { judge } from "./checks.js";
import { PLANTS } from "./plants.js";
import { report } from "./report.js";
import { diskFor, soak } from "./schedule.js";
import { World } from "./world.js";

/** @param {string} why */
function refuse(why) {
  console.error(`error: ${why}`);
  process.exit(2);
}

const { values } = parseArgs({
  options: { minutes: { type: "string", default: "20" }, seed: { type: "string" }, plant: { type: "string" } },
});
const { seed = String(randomInt(2 ** 32)), plant } = values;
const minutes = Number(values.minutes);
if (plant && !Object.hasOwn(PLANTS, plant)) refuse(`--plant takes one of: ${Object.keys(PLANTS).join(", ")}`);
const noDisk = whyNoDisk();
if (noDisk) refuse(noDisk);

console.log(`Soaking ${BINARY} for ${minutes} min with --seed ${seed}`);
const world = new World(diskFor(minutes));
let breachesTold = 0;

/** @param {string} news */
function tell(news) {
  const breaches = world.journal.breaches.slice(breachesTold);
  breachesTold += breaches.length;
  const lines = breaches.slice(0, 3).map(({ promise, evidence }) => `BROKEN (${promise}): ${evidence.slice(0, 500)}`);
  for (const line of [...lines, news]) console.error(`${new Date().toISOString().slice(11, 23)} ${line}`);
}

process.exitCode = 2;
try {
  await world.start();
  await soak(world, { seed, minutes, tell }).catch((error) => {
    world.stage.free();
    world.journal.breach("served", `the soak could not go on: ${error.stack}`);
  });
  if (plant) await PLANTS[plant].plant(world);
  tell("checking");
  const evidence = await judge(world);
  console.log(report(world, evidence));
  process.exitCode = Object.values(evidence).flat().length ? 1 : 0;
} catch (error) {
  console.error(error);
}
const keep = process.exitCode !== 0 && !plant;
await world.close({ keep });
console.log(`${process.exitCode ? "Failed" : "Passed"} with --seed ${seed}`);
if (keep) console.log(`The daemon's log and the witness are in ${world.folder}`);
process.exit();
