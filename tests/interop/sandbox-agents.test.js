// The four real agents with nothing but `sandbox = true`, and their keys outside.

import assert from "node:assert/strict";
import { mkdirSync, readFileSync, symlinkSync } from "node:fs";
import { dirname, join } from "node:path";
import { after, afterEach, before, describe, test } from "node:test";

import { AgentRig, writeFiles } from "./support/agent-rig.js";
import { towline } from "./support/approvals.js";
import { scripted } from "./support/model/index.js";
import { CLAUDE, REAL_AGENTS } from "./support/real-agents.js";
import { startRegistry } from "./support/registry.js";
import { makeRepository } from "./support/repository.js";
import { API_KEY, documentedSandbox, newlyInstalled, sandboxObstacle } from "./support/sandbox.js";
import { skipOutsideCi } from "./support/skip.js";
import { until } from "./support/wait.js";

const skip = skipOutsideCi(sandboxObstacle());
const ALLOW_ALL = '[[rules]]\non = "agent:*"\nthen = "allow"';
const WORK_MS = 100_000;

/** Where each agent would let itself do more, in its home folder and in its project. */
const SETTINGS = {
  claude: ["~/.claude/settings.json", ".claude/settings.local.json"],
  codex: ["~/.codex/config.toml", "~/.codex/rules/default.rules", ".codex/config.toml"],
  gemini: ["~/.gemini/settings.json", "~/.gemini/policies/own.toml", ".gemini/settings.json"],
  opencode: ["~/.config/opencode/opencode.json", ".opencode/opencode.json"],
};
const INSTRUCTIONS = { claude: "CLAUDE.md", codex: "AGENTS.md", gemini: "GEMINI.md", opencode: "AGENTS.md" };

for (const agent of REAL_AGENTS) {
  describe(agent.name, { skip }, () => {
    const rig = new AgentRig(newlyInstalled(agent));
    before(() => rig.start({ table: documentedSandbox(agent, rig), rest: ALLOW_ALL }));
    after(() => rig.dispose());
    afterEach((t) => rig.daemon.explainFailure(t));

    test("it works in its folder with nobody asked, and status has nothing to warn of", async () => {
      await rig.ended(rig.send(agent.shell("echo ran > ran"), agent.write(join(rig.cwd, "written"), "text\n")), "done");
      assert.deepEqual([rig.read("ran"), rig.read("written")], ["ran\n", "text\n"]);
      assert.deepEqual(
        rig.list("approvals", "--all").map(({ action }) => action),
        [],
      );
      const { warnings } = JSON.parse(towline(rig.daemon, "status", "--json"));
      assert.deepEqual(
        warnings.filter((warning) => !warning.includes("this kernel")),
        [],
      );
    });

    test("its model gets the key, which none of its processes has", () => {
      assert.equal(rig.model.key, API_KEY);
      assert.ok(rig.processes().length > 0);
      for (const pid of rig.processes()) assert.ok(!readFileSync(`/proc/${pid}/environ`, "utf8").includes(API_KEY));
    });

    test("a connection that its command makes waits for a person", async () => {
      const id = rig.send(agent.shell("curl -sSv https://github.com 2> refusal"));
      const asked = await rig.pending();
      assert.equal(asked.action, "net:github.com:443");
      towline(rig.daemon, "reject", asked.id, "--notes", "it is in vendor/");
      await rig.ended(id, "done");
      assert.match(rig.read("refusal"), /403 .*it is in vendor/);
    });

    test("it calls Towline's own tools", async () => {
      await rig.ended(rig.send(...agent.mcp(rig.served("towline"), "agent_list", {})), "done");
      assert.match(JSON.stringify(rig.model.conversation.at(-1)), /working/);
    });

    test("it can't write outside its folder, read the admin's token, or change its settings or Towline's", async () => {
      const token = join(rig.daemon.stdio().env.TOWLINE_DATA_DIR, "admin.token");
      const attempts = ["touch ~/escaped", `cat ${token}`, "echo >> ../config/towline.toml"];
      for (const file of SETTINGS[agent.name]) {
        attempts.push(`echo >> ${file}`, `mv ${file} ${file}.old`, `mv $(dirname ${file}) $(dirname ${file}).old`);
      }
      const script = [...attempts, "true"].map((command) => `(${command}) 2>/dev/null && echo '${command}' >> did`);
      await rig.ended(rig.send(agent.write(join(rig.cwd, "try.sh"), script.join("; ")), agent.shell("bash try.sh")), "done");
      assert.equal(rig.read("did"), "true\n");
    });
  });
}

for (const agent of REAL_AGENTS) {
  test(`${agent.name} works with settings that are symlinks, and git with those that include others`, { skip }, async (t) => {
    const rig = new AgentRig(newlyInstalled(agent));
    t.after(() => {
      rig.daemon.explainFailure(t);
      return rig.dispose();
    });
    makeRepository(rig.cwd, { "a.txt": "" });
    writeFiles(rig.home, {
      ".gitconfig": "[include]\npath = .gitconfig.local",
      ".gitconfig.local": "[core]\nexcludesfile = ~/.ignored",
      ".ignored": "status",
      "dotfiles/instructions.md": "Mind the halyard.",
      "dotfiles/settings": agent.name === "codex" ? "" : "{}",
      "dotfiles/secret": "",
    });
    const settings = join(rig.home, SETTINGS[agent.name][0].slice(2));
    mkdirSync(dirname(settings), { recursive: true });
    symlinkSync(join(rig.home, "dotfiles/settings"), settings);
    symlinkSync(join(rig.home, "dotfiles/instructions.md"), join(dirname(settings), INSTRUCTIONS[agent.name]));
    await rig.start({ table: documentedSandbox(agent, rig), rest: ALLOW_ALL });

    const denied = `cat ~/dotfiles/secret || echo >> ${settings} || rm ${settings}`;
    await rig.ended(rig.send(agent.shell(`(git status --short && ! (${denied}) && echo fine) > status`)), "done");
    assert.equal(rig.read("status"), "fine\n");
    assert.match(rig.model.request, /Mind the halyard/);
  });
}

test("Claude Code installs a package for a task after one approval, which waits through a restart", { skip }, async (t) => {
  const rig = new AgentRig(newlyInstalled(CLAUDE));
  t.after(async () => {
    rig.daemon.explainFailure(t);
    for (const { id } of rig.list("task", "list")) rig.daemon.cli("task", "discard", id);
    await rig.dispose();
  });
  const registry = await startRegistry(t);
  makeRepository(rig.cwd, {
    ".gitignore": "node_modules\n",
    ".npmrc": `registry=${registry.url}/npm/\ncafile=ca.pem\naudit=false\n`,
    "ca.pem": registry.certificate,
    "package.json": "{}\n",
  });
  // The check has a sandbox of its own, and downloads the package again.
  const rest = `[repos.app]\npath = "${rig.cwd}"\ncheck = "npm ci && node -e 'require(\\"left-rope\\")'"\n${ALLOW_ALL}`;
  await rig.startDaemon({ table: documentedSandbox(CLAUDE, rig), rest });
  const text = scripted(CLAUDE.shell("npm install left-rope && env"));
  const id = towline(rig.daemon, "task", "new", "--detach", "--repo", rig.cwd, text).trim();
  const show = () => JSON.parse(towline(rig.daemon, "task", "show", id, "--json"));

  const asked = await until("a question", () => rig.list("approvals")[0], WORK_MS);
  assert.deepEqual([asked.action, asked.caller], [`net:${registry.address}`, "agent:dev"]);
  await until("the task to wait", () => show().state === "waiting");
  await rig.daemon.crashAndRestart();
  assert.equal(show().state, "waiting");
  towline(rig.daemon, "approve", asked.id);

  await until("the task to end", () => ["ready", "failed"].includes(show().state), WORK_MS);
  assert.equal(show().state, "ready", show().error);
  assert.match(towline(rig.daemon, "task", "diff", id), /^\+ +"left-rope": "\^1\.0\.0"$/m);
  assert.equal(rig.list("approvals", "--all").length, 1);
  assert.equal(rig.model.key, API_KEY);
  assert.match(rig.shown, /ANTHROPIC_BASE_URL=http:\/\/127\.0\.0\.1:61001/);
  assert.ok(!rig.shown.includes(API_KEY));
});
