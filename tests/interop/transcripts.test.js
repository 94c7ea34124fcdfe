// How the tool calls of each real agent read in its transcript.

import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";

import { AgentRig } from "./support/agent-rig.js";
import { towline } from "./support/approvals.js";
import { REAL_AGENTS } from "./support/real-agents.js";

const RULES = `
[[rules]]
on = "agent:*"
when = 'args.command.contains("denied")'
then = "deny"

[[rules]]
on = "agent:*"
when = '!args.command.contains("held")'
then = "allow"
`;

for (const agent of REAL_AGENTS) {
  test(`${agent.name}: each tool call has one line, with its output, its diff, or why it did not run`, async (t) => {
    const rig = new AgentRig(agent);
    t.after(() => rig.dispose());
    await rig.start({ rest: RULES });
    const file = join(rig.cwd, "retry.txt");
    writeFileSync(file, "tries = 3\n");
    const id = rig.send(
      agent.shell(String.raw`printf '\033[32m%s\033[0m passed\n' 12`),
      agent.read(file),
      agent.edit(file, "tries = 3", "tries = 5"),
      agent.shell("touch denied"),
      agent.shell("touch held"),
    );
    await rig.pending();
    towline(rig.daemon, "agent", "interrupt", "dev");
    await rig.ended(id, "dead");

    const transcript = towline(rig.daemon, "agent", "transcript", "dev");
    const states = [...transcript.matchAll(/^\[([a-z ]+)\]/gm)].map(([, state]) => state);
    assert.deepEqual(states, ["completed", "completed", "completed", "refused", "withdrawn", "dead"], transcript);
    assert.match(transcript, /^ {2}\| 12 passed$/m);
    assert.doesNotMatch(transcript, /```|rejected/);
    assert.match(transcript, /^ {4}-tries = 3\n {4}\+tries = 5$/m);
  });
}
