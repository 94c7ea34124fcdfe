// The official conformance suite's client scenarios, with Towline as the client of each one's server.

import assert from "node:assert/strict";
import { describe, test } from "node:test";

import { faults, runClientScenario, scoredScenarios } from "./support/conformance.js";
import { REVISION } from "./support/eras.js";

const UNSCORED = ["json-schema-2020-12-preservation"];
const CLIENT_CREDENTIALS = ["auth/client-credentials-basic", "auth/client-credentials-jwt"];

/** The checks that a scenario must skip, since a stateless client sends no handshake. */
const MOOT = {
  "http-standard-headers": ["ClientMcpMethodHeader_initialize", "ClientMcpMethodHeader_notifications_initialized"],
};

// A modern caller does part of a modern client's work itself. Behind a legacy one, all of it is Towline's.
// Signing in is all Towline's behind either, so it is tried with one.
const CASES = [
  { era: "legacy", caller: "legacy", score: 18, more: UNSCORED },
  { era: "modern", caller: "modern", score: 32, more: [...UNSCORED, ...CLIENT_CREDENTIALS] },
  { era: "modern", caller: "legacy", score: 7, more: UNSCORED },
];

for (const { era, caller, score, more } of CASES) {
  const revision = REVISION[era];

  describe(`as a ${revision} client on behalf of a ${caller} one, Towline`, { concurrency: 2 }, () => {
    const scored = scoredScenarios(revision, "client").filter((name) => era === caller || !name.startsWith("auth/"));
    assert.equal(scored.length, score);

    for (const scenario of [...scored, ...more]) {
      test(`passes ${scenario}, with no warning`, async (t) => {
        const version = CLIENT_CREDENTIALS.includes(scenario) ? undefined : revision;
        const { checks, error } = await runClientScenario(t, scenario, version, caller);
        const isMoot = ({ name, status }) => status === "SKIPPED" && MOOT[scenario]?.includes(name);
        const found = faults(checks?.filter((check) => !isMoot(check)));
        assert.ok(found.length === 0, [...found, error ?? ""].join("\n"));
        assert.ifError(error);
      });
    }
  });
}
