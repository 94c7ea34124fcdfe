// Runs: plain ones, ones that need approval, and trees that are paused, resumed, fed and cancelled.

import assert from "node:assert/strict";
import { hash } from "node:crypto";

import { CutOff, pour, read } from "../http.js";
import { decide } from "./person.js";

/** @import { Work } from "../crew.js" */
/** @import { Harm, World } from "../world.js" */

/** @typedef {{id: string, pid: number, approval_id: string, since: number, mark: string, stdout: string, stderr: string}} Run */

/** Children that leave the run's session, one of them also its parent. */
const ESCAPEES = "setsid sleep 86400 & (setsid sleep 86400 &)";

/** @type {Harm[]} The daemon's death is no excuse for a run that has begun. */
const FATAL = ["keeper", "disk"];

/**
 * Starts a command that tells the witness, prints `lines` lines, does `middle`, and prints to its other stream.
 * @param {World} world
 * @param {{mark: string, lines: number, middle: string, stdin?: boolean}} plan
 * @returns {Promise<Run>}
 */
export async function start(world, { mark, lines, middle, stdin }) {
  const since = performance.now();
  const command = `echo ${mark} >> '${world.journal.witness}'; seq -f '${mark} %.0f' ${lines}; ${middle}; echo ${mark} >&2; exit 7`;
  const run = await world.api("runs", { body: { command, stdin } });
  world.journal.acknowledge("runs", { ...run, command }, ["command", "created_at"]);
  const stdout = Array.from({ length: lines }, (_, n) => `${mark} ${n + 1}\n`).join("");
  return { ...run, since, mark, stdout, stderr: `${mark}\n` };
}

/**
 * Starts a run with escaping children, which copies its input to the witness and lasts until that ends.
 * @param {World} world
 * @param {number} lines
 */
export function startTree(world, lines) {
  const middle = `${ESCAPEES}; cat >> '${world.journal.witness}'`;
  return start(world, { mark: world.journal.mark("tree"), lines, middle, stdin: true });
}

/**
 * Reads a stream as it comes, and goes on where it was after a fault.
 * @param {World} world
 * @param {string} path
 */
async function follow(world, path) {
  let seen = "";
  await world.insist(`the end of ${path}`, async () => {
    const response = await world.open(`${path}&follow=true&offset=${seen.length}`);
    if (response.statusCode !== 200) assert.fail(`${path}: ${await read(response)}`);
    await pour(response, (text) => (seen += text));
    return true;
  });
  return seen;
}

/**
 * Follows a run to its end, and checks that and every byte. Gives whether it ended as expected.
 * @param {World} world
 * @param {Run} run
 * @param {"completed" | "cancelled" | "denied" | "lost" | "output_limit"} expected Its state, or the reason for which it fails.
 * @param {Harm[]} [excuses] For another end.
 */
export async function finish(world, run, expected, excuses = FATAL) {
  const { journal } = world;
  const path = (/** @type {string} */ stream) => `runs/${run.id}/output?stream=${stream}`;
  const seen = { stdout: await follow(world, path("stdout")), stderr: await follow(world, path("stderr")) };
  const ended = await world.shows(`runs/${run.id}`, ({ finished_at }) => finished_at);
  journal.acknowledge("runs", ended, ["state", "reason", "exit_code", "finished_at", "stdout", "stderr"]);

  const whole = ended.state === "completed";
  for (const stream of /** @type {const} */ (["stdout", "stderr"])) {
    const [text, sha256] = [seen[stream], hash("sha256", seen[stream])];
    journal.outputs.set(path(stream), sha256);
    if (whole ? text !== run[stream] : !run[stream].startsWith(text)) {
      journal.breach("kept", `the viewer of ${path(stream)} got ${text.length} bytes that are not what was printed`);
    } else if (ended[stream]?.sha256 ? ended[stream].sha256 !== sha256 : text) {
      journal.breach("kept", `the viewer of ${path(stream)} got ${text.length} bytes, for ${JSON.stringify(ended)}`);
    }
  }
  if (whole || seen.stdout) journal.done.add(run.mark);

  const asExpected = (ended.reason ?? ended.state) === expected && (!whole || ended.exit_code === 7);
  if (!asExpected && (ended.state !== "failed" || !world.wasHarmed(run.since, excuses))) {
    journal.breach("kept", `a run should have been ${expected}: ${JSON.stringify(ended)}`);
  }
  journal.count(`runs, ${ended.reason ?? ended.state}`);
  return asExpected;
}

/**
 * Gives the run, or `conflict` if it has ended.
 * @param {World} world
 * @param {Run} run
 * @param {string} verb
 */
export function steer(world, { id }, verb, body = {}) {
  return world.insist(`${verb} of ${id}`, () => world.api(`runs/${id}/${verb}`, { body, orConflict: true }));
}

/** @type {Work} */
export async function plainRun({ world, dice }) {
  const lines = 1 + dice.below(dice.below(20) ? 200 : 10_000);
  const plan = { mark: world.journal.mark("run"), lines, middle: `sleep 0.${dice.below(4)}` };
  await finish(world, await start(world, plan), "completed");
}

/**
 * @param {"approved" | "rejected"} status
 * @returns {Work}
 */
export const gatedRun =
  (status) =>
  async ({ world, dice }) => {
    const plan = { mark: world.journal.mark("gated", { gated: true }), lines: 1 + dice.below(200), middle: ":" };
    // While it waits, the same request gets the same run.
    const run = await world.insist(`${plan.mark} to be held`, () => start(world, plan));
    assert.ok(await decide(world, run.approval_id, { status }, plan.mark));
    // A daemon that dies as it starts an approved run must not try again.
    await finish(world, run, status === "approved" ? "completed" : "denied", [...FATAL, "daemon"]);
    world.journal.count(`held runs, ${status}`);
  };

/**
 * @param {"completed" | "cancelled"} end
 * @returns {Work}
 */
export const steeredRun =
  (end) =>
  async ({ world, dice }) => {
    const run = await startTree(world, 1 + dice.below(200));
    const line = world.journal.mark("input");
    const input = { id: line, data: `${line}\n` };
    const paused = await steer(world, run, "pause");
    await steer(world, run, "input", input);
    const resumed = await steer(world, run, "resume");
    await steer(world, run, "input", input);
    await (end === "cancelled" ? steer(world, run, "cancel") : steer(world, run, "input", { id: "end", eof: true }));

    if (!(await finish(world, run, end))) throw new CutOff(`${run.mark} ended early`);
    assert.deepEqual([paused.state, resumed.state], ["paused", "running"]);
    if (end === "completed") world.journal.done.add(line);
    world.journal.count("runs paused and resumed");
  };
