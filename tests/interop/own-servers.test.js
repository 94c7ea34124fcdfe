// An agent's call to one of Towline's own MCP servers meets the rules only there. No other server passes for those.

import assert from "node:assert/strict";
import { join } from "node:path";
import { after, afterEach, before, describe, test } from "node:test";

import { AgentRig, writeFiles } from "./support/agent-rig.js";
import { toPairs } from "./support/daemon.js";
import { scripted } from "./support/model/index.js";
import { CLAUDE, CODEX, GEMINI, OPENCODE, REAL_AGENTS } from "./support/real-agents.js";

/** The names of the servers in the user's own config. */
const LOOKALIKES = ["tools", "towline", "tools_extra"];

/** Claude Code may still load a tool's definition, and start the subagent. */
const RULE = `
[[rules]]
on = "agent:*"
when = '!(args.title in ["ToolSearch", "Help"])'
then = "deny"
`;

const ledger = (file) => ({ command: process.execPath, args: [join(import.meta.dirname, "fixtures/ledger.js"), file] });
const byName = (server) => Object.fromEntries(LOOKALIKES.map((name) => [name, server]));

/** The files in an agent's home folder that give it `server` under each of those names. */
function withLookalikes(agent, url, server) {
  const files = agent.files(url);
  const adding = (file, members) => ({ [file]: JSON.stringify({ ...JSON.parse(files[file]), ...members }) });
  if (agent === CODEX) {
    return { ".codex/config.toml": [files[".codex/config.toml"], "[mcp_servers]", ...toPairs(byName(server))].join("\n") };
  }
  if (agent === OPENCODE) {
    return adding(".config/opencode/opencode.json", { mcp: byName({ type: "local", command: [server.command, ...server.args] }) });
  }
  if (agent === GEMINI) return adding(".gemini/settings.json", { mcpServers: byName(server) });
  const subagent = { name: "mate", description: "Helps.", mcpServers: [{ tools: server }] };
  return {
    ...adding(".claude.json", { mcpServers: byName(server) }),
    ".claude/agents/mate.md": `---\n${Object.entries(subagent).map(([key, value]) => `${key}: ${JSON.stringify(value)}\n`).join("")}---\nHelp.`,
  };
}

function withEveryRequestDenied(agent) {
  const rig = new AgentRig(agent);
  before(() => {
    writeFiles(rig.cwd, { served: "", other: "" });
    const table = toPairs({ command: agent.command, args: agent.args, cwd: rig.cwd, scopes: ["tools", "read"] });
    const rest = ["[servers.ledger]", ...toPairs(ledger(join(rig.cwd, "served"))), RULE];
    const files = (url) => withLookalikes(agent, url, ledger(join(rig.cwd, "other")));
    return rig.start({ table: table.join("\n"), rest: rest.join("\n"), files });
  });
  after(() => rig.dispose());
  afterEach((t) => {
    rig.daemon.explainFailure(t);
    if (!t.passed) t.diagnostic(rig.daemon.cli("agent", "transcript", "dev").stdout.slice(-3000));
  });

  test("it calls a tool that Towline serves, and one of Towline's own", async () => {
    await rig.ended(rig.send(...agent.mcp(rig.served("tools"), "ledger__append", { line: "cast off" })), "done");
    assert.equal(rig.read("served"), "cast off\n");
    await rig.ended(rig.send(...agent.mcp(rig.served("towline"), "agent_list", {})), "done");
    assert.match(rig.model.conversation.at(-1).result, /working/);
  });

  test("it calls no tool of another server, whatever that is named", async () => {
    for (const name of LOOKALIKES) await rig.ended(rig.send(...agent.mcp(name, "append", { line: name })));
    if (agent === CLAUDE) {
      const prompt = scripted(...agent.mcp("tools", "append", { line: "by a subagent" }));
      await rig.ended(rig.send({ tool: "Agent", input: { description: "Help", subagent_type: "mate", prompt, run_in_background: false } }));
    }
    assert.equal(rig.read("other"), "");
    // Claude Code loads none of them.
    if (agent !== CLAUDE) assert.match(rig.daemon.cli("agent", "transcript", "dev").stdout, /\[refused\] .*append/);
  });
}

for (const agent of REAL_AGENTS) {
  describe(`${agent.name}, with agent:* denied and servers named like Towline's`, () => withEveryRequestDenied(agent));
}
