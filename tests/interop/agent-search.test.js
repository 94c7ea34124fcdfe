// The real opencode, with and without tool search.

import assert from "node:assert/strict";
import { test } from "node:test";

import { AgentRig } from "./support/agent-rig.js";
import { toPairs } from "./support/daemon.js";
import { EVERYTHING } from "./support/eras.js";
import { OPENCODE } from "./support/real-agents.js";

/** The reference server, five times over. */
const SERVERS = ["a", "b", "c", "d", "e"].map((name) => `[servers.${name}]\n${toPairs(EVERYTHING.legacy).join("\n")}`);

/** Has the model take these steps, and gives the tools that it was offered and the results that it was shown. */
async function turn(tools, ...steps) {
  const rig = new AgentRig(OPENCODE);
  try {
    const table = toPairs({ command: OPENCODE.command, args: OPENCODE.args, cwd: rig.cwd, tools }).join("\n");
    await rig.start({ table, rest: ["[limits]", 'list_wait = "30s"', ...SERVERS].join("\n") });
    await rig.ended(rig.send(...steps), "done");
    const offered = JSON.parse(rig.model.request.slice(rig.model.request.indexOf(" "))).tools;
    return {
      served: offered.map((tool) => tool.function.name).filter((name) => name.startsWith("tools_")),
      bytes: Buffer.byteLength(JSON.stringify(offered)),
      results: rig.model.conversation.flatMap((said) => ("result" in said ? [said.result] : [])),
    };
  } finally {
    await rig.dispose();
  }
}

test("opencode finds and calls a tool through search, and its model is sent two definitions for all", async (t) => {
  const searching = await turn(
    "search",
    ...OPENCODE.mcp("tools", "search_tools", { query: "echo a message" }),
    ...OPENCODE.mcp("tools", "call_tool", { name: "a__echo", arguments: { message: "bowline" } }),
  );
  assert.deepEqual(searching.served.toSorted(), ["tools_call_tool", "tools_search_tools"]);
  assert.match(searching.results[0], /a__echo.+Message to echo/);
  assert.match(searching.results[1], /Echo: bowline/);

  const listing = await turn("all", { text: "Done." });
  assert.ok(listing.served.includes("tools_e__echo"));
  assert.ok(listing.bytes > searching.bytes + 20_000);
  t.diagnostic(`${listing.served.length} tools: ${listing.bytes} bytes of definitions, and ${searching.bytes} with search`);
});
