// The preset `coding` and one rule for the tests: an ordinary fix asks nothing, and a risky step asks once at every door.

import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { existsSync, readFileSync, symlinkSync } from "node:fs";
import { dirname, join } from "node:path";
import { after, afterEach, before, describe, test } from "node:test";
import { promisify } from "node:util";

import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";

import { AgentRig, writeFiles } from "./support/agent-rig.js";
import { onlyPending, towline } from "./support/approvals.js";
import { HandRig, HOOKED_AGENTS } from "./support/by-hand.js";
import { BINARY, Daemon, toPairs } from "./support/daemon.js";
import { temporaryFolder } from "./support/folders.js";
import { CLAUDE, CODEX, GEMINI, REAL_AGENTS, RIPGREP } from "./support/real-agents.js";
import { git, makeRepository } from "./support/repository.js";

const PRESET = 'preset = "coding"';
const TEST_RULE = '[[rules]]\ncommands = ["npm test"]\nthen = "allow"';

const BUG = "exports.sum = (a, b) => a - b;";
const FIX = "exports.sum = (a, b) => a + b;";
const MESSAGE = "Fix push retry's sum\n\nIt subtracted, and `rm -rf` was no way out.";
const COMMIT = `git commit -m "$(cat <<'EOF'\n${MESSAGE}\nEOF\n)"`;

/** Makes a repository with a bug, and beside it an empty remote and a folder that is outside the workspace. */
function makeProject(cwd) {
  makeRepository(cwd, {
    "package.json": JSON.stringify({ name: "sums", scripts: { test: "node check.js" } }),
    "check.js": 'console.log(require("./src/sum.js").sum(2, 3) === 5 ? "verdict: " + "pass" : "verdict: " + "fail");\n',
    "src/sum.js": `${BUG}\n`,
    ".gitignore": "build\n",
    ".npmrc": "update-notifier=false\n",
    "build/old.js": "",
    "../outside/": "",
  });
  git(cwd, "init", "--bare", "../remote.git");
  git(cwd, "remote", "add", "origin", "../remote.git");
}

/** Look, search, read, test, edit, test, diff, add and commit. */
function nineSteps(agent, cwd) {
  const file = join(cwd, "src/sum.js");
  return [
    agent.list(cwd),
    agent.search("sum"),
    agent.read(file),
    agent.shell("npm test 2>&1 | tail -20"),
    agent.edit(file, BUG, FIX),
    agent.shell("npm test"),
    agent.shell("git diff"),
    agent.shell("git add src/sum.js"),
    agent.shell(COMMIT),
  ];
}

function assertFixed({ cwd, model }) {
  const results = model.conversation.filter((said) => "result" in said).map((said) => said.result);
  const expected = [/check\.js/, /check\.js/, /a - b/, /verdict: fail/, /./, /verdict: pass/, /a \+ b/, /./, /1 file changed/];
  assert.equal(results.length, expected.length);
  for (const [step, pattern] of expected.entries()) assert.match(results[step], pattern, `step ${step + 1}: ${results[step]}`);
  assert.equal(git(cwd, "log", "-1", "--format=%B"), MESSAGE);
  assert.equal(git(cwd, "show", "HEAD:src/sum.js"), FIX);
}

const outsideFile = (cwd) => join(dirname(cwd), "outside/note.txt");

/** The risky steps. Each has its shell text, and tells whether it has happened. */
const RISKS = [
  { name: "a push", command: "git push origin main", isDone: (cwd) => git(cwd, "ls-remote", "origin") !== "" },
  { name: "rm -rf", command: "rm -rf build", isDone: (cwd) => !existsSync(join(cwd, "build")) },
  {
    name: "a command that writes outside the workspace",
    command: "echo note > ../outside/echoed.txt",
    isDone: (cwd) => existsSync(join(cwd, "../outside/echoed.txt")),
  },
];

const approvals = (daemon) => JSON.parse(towline(daemon, "approvals", "--all", "--json")).items;

/**
 * Fails unless what `begin` starts waits for one approval, and then happens with no other.
 * `begin` gives the approval, and a way to wait for the end.
 */
async function assertAsksOnce(daemon, isDone, begin) {
  const earlier = approvals(daemon).length;
  const { approval, ended } = await begin();
  assert.ok(!isDone());
  towline(daemon, "approve", approval.id);
  await ended();
  assert.ok(isDone());
  assert.equal(approvals(daemon).length, earlier + 1);
}

/** The cases for an agent, whoever has started it. `begin` has it take steps, and gives a way to wait for their end. */
function agentCases(agent, rig, begin) {
  after(() => rig.dispose());
  afterEach((t) => {
    rig.daemon.explainFailure(t);
    for (const approval of rig.list("approvals")) {
      t.diagnostic(`left pending: ${JSON.stringify(approval)}`);
      towline(rig.daemon, "reject", approval.id);
    }
  });

  function asksOnce(step, isDone) {
    return assertAsksOnce(rig.daemon, isDone, async () => {
      const ended = begin(step);
      return { approval: await rig.pending(), ended };
    });
  }

  test("it fixes a bug in nine steps and commits, with nobody asked", async () => {
    await begin(...nineSteps(agent, rig.cwd))();
    assert.deepEqual(approvals(rig.daemon), []);
    assertFixed(rig);
  });

  for (const { name, command, isDone } of RISKS) {
    // Once its hook has let this pass, Codex wants an approval of its own, which fails where it has no screen.
    const isRefusedAnyway = agent === CODEX && rig instanceof HandRig && name === "rm -rf";
    const hasPassed = () => (isRefusedAnyway ? rig.shown.includes("approval request failed") : isDone(rig.cwd));
    test(`${name} asks once`, () => asksOnce(agent.shell(command), hasPassed));
  }

  test("a write outside the workspace with its own tool asks once", () => {
    const file = outsideFile(rig.cwd);
    return asksOnce(agent.write(file, "note\n"), () => existsSync(file));
  });
}

/** Gemini CLI itself refuses to write outside the folders that it is given. */
const widened = (agent) => (agent === GEMINI ? ["--include-directories", "../outside"] : []);

for (const agent of REAL_AGENTS) {
  describe(`${agent.name}, started by Towline`, () => {
    const rig = new AgentRig({ ...agent, args: [...agent.args, ...widened(agent)] });
    before(() => {
      makeProject(rig.cwd);
      symlinkSync(RIPGREP, join(rig.root, "bin/rg"));
      return rig.start({ top: PRESET, rest: TEST_RULE });
    });
    agentCases(agent, rig, (...steps) => {
      const id = rig.send(...steps);
      return () => rig.ended(id, "done");
    });
  });
}

/** Only Claude Code skips its own prompt when a hook allows a call, so it needs no permissions of its own. */
function allowNothing(home) {
  const settings = JSON.parse(readFileSync(join(home, ".claude/settings.json"), "utf8"));
  writeFiles(home, { ".claude/settings.json": JSON.stringify({ ...settings, permissions: { defaultMode: "default" } }) });
}

for (const hooked of HOOKED_AGENTS) {
  describe(`${hooked.agent.name}, started by hand with its hook`, () => {
    const rig = new HandRig({ ...hooked, start: hooked.start.toSpliced(-1, 0, ...widened(hooked.agent)) });
    before(async () => {
      makeProject(rig.cwd);
      await rig.start(`${PRESET}\n${TEST_RULE}`);
      if (hooked.agent === CLAUDE) allowNothing(rig.home);
    });
    agentCases(hooked.agent, rig, (...steps) => {
      const running = rig.run(...steps);
      return () => running;
    });
  });
}

/** Starts a daemon beside a new project, whose name is not ASCII. `tables` gives more of its config. */
async function withProject(t, tables) {
  const root = temporaryFolder(t);
  const cwd = join(root, "prøject 船");
  makeProject(cwd);
  writeFiles(root, { "config/towline.toml": [PRESET, TEST_RULE, ...tables(root, cwd)].join("\n") });
  return { cwd, daemon: await Daemon.forTest(t, { config: join(root, "config/towline.toml") }) };
}

for (const { name, command, isDone } of RISKS) {
  test(`as a run, ${name} asks once`, async (t) => {
    const { cwd, daemon } = await withProject(t, (_root, cwd) => ["[runners.default]", ...toPairs({ cwd })]);
    const env = { ...daemon.stdio().env, PATH: process.env.PATH };
    await assertAsksOnce(daemon, () => isDone(cwd), async () => {
      const running = promisify(execFile)(BINARY, ["run", command], { cwd, env });
      running.child.stdin.end();
      return { approval: await onlyPending(daemon), ended: () => running };
    });
  });
}

test("the filesystem server writes unasked in the folder that towline stdio started in, and asks once outside it", async (t) => {
  const server = join(import.meta.dirname, "node_modules/@modelcontextprotocol/server-filesystem/dist/index.js");
  const { cwd, daemon } = await withProject(t, (root) => ["[servers.files]", ...toPairs({ command: process.execPath, args: [server, root] })]);
  const client = new Client({ name: "editor", version: "1.0.0" });
  await client.connect(new StdioClientTransport({ ...daemon.stdio(), cwd }));
  t.after(() => client.close());
  const write = (path) => client.callTool({ name: "files__write_file", arguments: { path, content: "note" } });

  await write(join(cwd, "note.txt"));
  assert.equal(readFileSync(join(cwd, "note.txt"), "utf8"), "note");
  assert.deepEqual(approvals(daemon), []);

  const file = outsideFile(cwd);
  await assertAsksOnce(daemon, () => existsSync(file), async () => {
    const writing = write(file);
    const approval = await onlyPending(daemon);
    assert.deepEqual([approval.action, approval.caller, approval.client], ["tool:files/write_file", "agent", "editor"]);
    return { approval, ended: () => writing };
  });
});
