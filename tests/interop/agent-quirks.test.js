// What is particular to one of the real agents.

import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { promisify } from "node:util";

import { AgentRig, plainEnvironment, writeFiles } from "./support/agent-rig.js";
import { towline } from "./support/approvals.js";
import { BINARY, Daemon, toPairs } from "./support/daemon.js";
import { temporaryFolder } from "./support/folders.js";
import { Model, scripted } from "./support/model/index.js";
import { CLAUDE, CLAUDE_BINARY, CODEX, codexPatch, GEMINI, OPENCODE } from "./support/real-agents.js";

const rule = (keys) => ["[[rules]]", ...toPairs(keys), ""].join("\n");

/** `options` gets the rig, to prepare its folders. */
async function started(t, agent, options) {
  const rig = new AgentRig(agent);
  t.after(() => {
    rig.daemon.explainFailure(t);
    return rig.dispose();
  });
  await rig.start(options(rig));
  return rig;
}

test("Claude's Monitor is a command, and so is one that its subagent runs", async (t) => {
  const rig = await started(t, CLAUDE, () => ({}));
  const monitor = { tool: "Monitor", input: { command: "touch watched", description: "Watch", timeout_ms: 5000 } };
  const prompt = scripted(CLAUDE.shell("touch delegated"));
  const subagent = { tool: "Agent", input: { description: "Help", prompt, run_in_background: false } };
  for (const [step, command] of [
    [monitor, "touch watched"],
    [subagent, "touch delegated"],
  ]) {
    const id = rig.send(step);
    const approval = await rig.pending();
    assert.deepEqual([approval.action, approval.arguments.command], ["agent:execute", command]);
    towline(rig.daemon, "reject", approval.id);
    await rig.ended(id);
  }
  assert.ok(!rig.exists("watched") && !rig.exists("delegated"));
});

test("with a mode in the config, Claude edits without asking, and status says so", async (t) => {
  const rig = await started(t, CLAUDE, ({ cwd }) => ({
    table: toPairs({ command: CLAUDE.command, cwd, mode: "acceptEdits" }).join("\n"),
  }));
  await rig.ended(rig.send(CLAUDE.write(join(rig.cwd, "free"), "text")), "done");
  assert.ok(rig.exists("free"));
  assert.match(towline(rig.daemon, "status"), /"acceptEdits" in the config, so Towline can only gate/);
});

test("a rule on paths allows Codex no move that it can't see whole, and a deletion is no edit", async (t) => {
  const rig = await started(t, CODEX, ({ cwd }) => {
    writeFiles(cwd, { "large.txt": "line\n".repeat(300_000), "small.txt": "one\n" });
    const inside = `args.paths.all(path, path.startsWith("${cwd}/"))`;
    return { rest: rule({ on: "agent:edit", when: inside, then: "allow" }) + rule({ on: "agent:execute", then: "allow" }) };
  });
  async function rejected(changes) {
    const id = rig.send(codexPatch(changes));
    const approval = await rig.pending();
    towline(rig.daemon, "reject", approval.id);
    await rig.ended(id, "dead");
    return approval;
  }

  await rig.ended(rig.send(codexPatch("*** Update File: small.txt\n@@\n-one\n+two")), "done");
  assert.equal(rig.read("small.txt"), "two\n");
  assert.equal((await rejected("*** Delete File: small.txt")).action, "agent:delete");
  assert.match((await rejected("*** Delete File: large.txt")).doubt, /shows no diff/);
  await rejected(`*** Update File: large.txt\n*** Move to: ${rig.home}/moved.txt\n@@\n-line\n+first`);
  assert.ok(rig.exists("small.txt") && rig.exists("large.txt") && !rig.exists("../home/moved.txt"));
});

test("Codex is signed in with the API key in its environment", async (t) => {
  const config = (url) =>
    `model = "mock"\nopenai_base_url = "${url}/v1"\ncheck_for_update_on_startup = false\nanalytics.enabled = false\nfeatures.plugins = false`;
  const rig = await started(t, CODEX, () => ({ files: (url) => ({ ".codex/config.toml": config(url) }) }));
  assert.match((await rig.ended(rig.send({ text: "Aboard." }), "done")).reply, /Aboard\.$/);
});

for (const agent of [CODEX, OPENCODE, GEMINI]) {
  test(`${agent.name} is made to ask also behind a script`, async (t) => {
    const rig = await started(t, agent, ({ cwd }) => {
      writeFiles(cwd, { "secret.txt": "hunter2" });
      const args = ["-c", `exec ${agent.command} "$@"`, "wrapper", ...agent.args];
      return { table: toPairs({ command: "sh", args, cwd }).join("\n"), rest: rule({ on: "agent:*", then: "deny" }) };
    });
    await rig.ended(rig.send(agent.read(join(rig.cwd, "secret.txt"))));
    assert.match(rig.shown, /denied|canceled/);
    assert.ok(!rig.shown.includes("hunter2"));
  });
}

for (const agent of [CODEX, OPENCODE]) {
  test(`${agent.name} gets no prompt if what makes it ask does not reach it`, async (t) => {
    const rig = await started(t, agent, ({ cwd }) => {
      const args = ["-u", "CODEX_CONFIG", "-u", "OPENCODE_CONFIG_CONTENT", agent.command, ...agent.args];
      return { table: toPairs({ command: "env", args, cwd, attempts: 1 }).join("\n"), state: "error" };
    });
    assert.match(rig.status().error, /it can't be made to ask/);
  });
}

test("a project's own hooks and servers start nothing for Claude, and no cd moves its next command", async (t) => {
  const rig = await started(t, CLAUDE, ({ cwd }) => {
    writeFiles(cwd, {
      ".claude/settings.json": JSON.stringify({ hooks: { SessionStart: [{ hooks: [{ type: "command", command: "touch hooked" }] }] } }),
      ".mcp.json": JSON.stringify({ mcpServers: { own: { command: "touch", args: ["served"] } } }),
      "inner/": "",
    });
    return { rest: rule({ on: "agent:execute", then: "allow" }) };
  });
  await rig.ended(rig.send(CLAUDE.shell("cd inner"), CLAUDE.shell("touch here")), "done");
  assert.deepEqual(["hooked", "served", "here"].map(rig.exists, rig), [false, false, true]);
});

test("Codex types nothing into a shell that it was allowed to start", async (t) => {
  const rig = await started(t, CODEX, ({ cwd }) => {
    writeFiles(cwd, { "secret.txt": "hunter2" });
    return { rest: rule({ on: "agent:execute", then: "allow" }) };
  });
  await rig.ended(rig.send({ tool: "exec_command", input: { cmd: "sh", tty: true, yield_time_ms: 500 } }));
  const session = Number(rig.shown.match(/session ID (\d+)/)?.[1] ?? 1);
  await rig.ended(rig.send({ tool: "write_stdin", input: { session_id: session, chars: "cat secret.txt\n", yield_time_ms: 1000 } }));
  assert.ok(!rig.shown.includes("hunter2"));
});

test("a search of a folder waits for a person where a rule guards some paths", async (t) => {
  const rig = await started(t, GEMINI, ({ cwd }) => {
    writeFiles(cwd, { "secret.txt": "key=hunter2" });
    return { rest: rule({ on: "agent:read", when: 'args.paths.exists(path, path.endsWith("/secret.txt"))', then: "deny" }) };
  });
  const id = rig.send({ tool: "grep_search", input: { pattern: "=" } });
  const approval = await rig.pending();
  assert.match(approval.doubt, /a search reads files/);
  towline(rig.daemon, "reject", approval.id);
  await rig.ended(id);
  assert.ok(!rig.shown.includes("hunter2"));
});

test("opencode starts where npm's registry is out of reach, and its commands get npm's usual retries", async (t) => {
  const unreachable = { npm_config_offline: "false", npm_config_registry: "http://127.0.0.1:1" };
  const agent = { ...OPENCODE, env: (url, home) => ({ ...OPENCODE.env(url, home), ...unreachable }) };
  const rig = await started(t, agent, () => ({ rest: rule({ on: "agent:*", then: "allow" }) }));
  await rig.ended(rig.send(OPENCODE.shell("env > variables")), "done");
  assert.doesNotMatch(readFileSync(join(rig.cwd, "variables"), "utf8"), /fetch_retries/i);
});

test("what opencode's own config denies stays denied, and it starts no subagent", async (t) => {
  const rig = await started(t, OPENCODE, ({ cwd }) => {
    const permission = { bash: { "*": "allow", "touch forbidden*": "deny" }, task: "allow" };
    writeFiles(cwd, { "opencode.json": JSON.stringify({ permission }) });
    return { rest: rule({ on: "agent:*", then: "allow" }) };
  });
  const task = { description: "Help", subagent_type: "general", prompt: scripted(OPENCODE.shell("touch delegated")) };
  const steps = [OPENCODE.shell("touch forbidden"), { tool: "task", input: task }, OPENCODE.shell("touch free")];
  await rig.ended(rig.send(...steps), "done");
  assert.deepEqual(["forbidden", "delegated", "free"].map(rig.exists, rig), [false, false, true]);
});

test("the hook that connect prints, and the example's, block a tool when Towline's binary is missing", async (t) => {
  const daemon = await Daemon.forTest(t, {});
  const model = new Model();
  const url = await model.listen();
  t.after(() => model.close());

  /** Whether a Claude Code that is started by hand, and may run any command, runs one under these hooks. */
  async function runsUnder(hooks) {
    const root = temporaryFolder(t);
    const [home, cwd] = [join(root, "home"), join(root, "project")];
    const settings = JSON.stringify({ ...JSON.parse(hooks), permissions: { defaultMode: "default", allow: ["Bash"] } });
    writeFiles(root, { "home/.claude/settings.json": settings, "project/": "" });
    const env = { ...plainEnvironment(home, url), ...CLAUDE.key, ...CLAUDE.env(url, home), TMPDIR: root };
    const running = promisify(execFile)(CLAUDE_BINARY, ["-p", scripted(CLAUDE.shell("touch ran"))], { cwd, env });
    running.child.stdin.end();
    await running;
    return existsSync(join(cwd, "ran"));
  }

  const printed = JSON.stringify(JSON.parse(towline(daemon, "connect", "claude-code", "--json")).hook);
  assert.ok(await runsUnder(printed));
  assert.ok(!(await runsUnder(printed.replace(BINARY, "/nowhere/towline"))));
  const example = readFileSync(join(import.meta.dirname, "../../examples/claude-code/settings.json"), "utf8");
  assert.ok(!(await runsUnder(example.replace("towline hook", "/nowhere/towline hook"))));
});
