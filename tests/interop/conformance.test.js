// The official conformance suite, through Towline, against a server of the same era: on stdio, and remote.

import assert from "node:assert/strict";
import { test } from "node:test";

import { faults, runSuite, scoredScenarios } from "./support/conformance.js";
import { Daemon } from "./support/daemon.js";
import { FIXTURE, REVISION } from "./support/eras.js";
import { serveRemote } from "./support/remote.js";

const CASES = [
  { era: "legacy", score: 30, unscored: ["json-schema-2020-12", "server-session-lifecycle"] },
  {
    era: "modern",
    score: 37,
    unscored: ["json-schema-2020-12", "http-header-validation", "http-custom-header-server-validation"],
  },
];

const PLACES = {
  stdio: async (_t, era) => ({ only: FIXTURE[era] }),
  remote: async (t, era) => ({ servers: { default: await serveRemote(t, era) } }),
};

const RUNS = Object.keys(PLACES).flatMap((place) => CASES.map((each) => ({ ...each, place })));

for (const { era, score, unscored, place } of RUNS) {
  const revision = REVISION[era];

  test(`${revision} scores ${score} of ${score} with a ${place} server, with no warning`, async (t) => {
    const daemon = await Daemon.forTest(t, { ...(await PLACES[place](t, era)), noAuth: true });
    const { checks, error } = await runSuite(t, daemon.http().url, revision);

    const scored = scoredScenarios(revision);
    const found = [...scored, ...unscored].flatMap((name) => faults(checks.get(name)).map((f) => `${name}: ${f}`));
    const passed = scored.filter((name) => faults(checks.get(name)).length === 0);
    const summary = `${passed.length} of ${scored.length} scored scenarios passed`;
    t.diagnostic(summary);

    assert.ok(checks.size > 0, `the suite did not run: ${error}`);
    assert.ok(found.length === 0, [summary, ...found].join("\n"));
    assert.equal(passed.length, score);
    assert.ifError(error);
  });
}
