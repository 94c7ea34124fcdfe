// The database refuses some writes for a while, or holds times from before the clock was set back.

import assert from "node:assert/strict";
import { once } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { DatabaseSync } from "node:sqlite";
import { test } from "node:test";

import { onlyPending, towline } from "./support/approvals.js";
import { Daemon } from "./support/daemon.js";
import { temporaryFolder } from "./support/folders.js";
import { post } from "./support/rest.js";
import { PATIENCE_MS, until } from "./support/wait.js";

/**
 * Opens the daemon's database behind its back, until the test ends.
 * @param {import("node:test").TestContext} t
 * @param {Daemon} daemon
 */
function open(t, daemon) {
  const database = new DatabaseSync(join(daemon.stdio().env.TOWLINE_DATA_DIR, "towline.db"), { timeout: PATIENCE_MS });
  t.after(() => database.close());
  return database;
}

/**
 * The audit log, newest first.
 * @param {Daemon} daemon
 * @returns {{action: string, subject: string, detail: any}[]}
 */
function audit(daemon) {
  return JSON.parse(towline(daemon, "audit", "--json")).items;
}

test("clients are told to list again when a plan's event could not be stored", async (t) => {
  const plans = temporaryFolder(t);
  const daemon = await Daemon.forTest(t, { prps: { dirs: [plans] } });
  const database = open(t, daemon);
  database.exec("CREATE TRIGGER refuse BEFORE INSERT ON events BEGIN SELECT RAISE(ABORT, 'refused'); END");
  writeFileSync(join(plans, "a.md"), "# PRP-001: A\n");
  await until("the event to be refused", () => daemon.log.includes("could not announce a change to a plan"));

  database.exec("DROP TRIGGER refuse");
  const kinds = await until("an event", () => database.prepare("SELECT kind FROM events").get());
  assert.equal(kinds.kind, "reset");
});

test("while activity can't be written calls go on, and the status and then the record say how much is missing", async (t) => {
  const daemon = await Daemon.forTest(t, { limits: { rate: 100_000 } });
  const database = open(t, daemon);
  const status = () => JSON.parse(daemon.cli("status", "--json").stdout);
  const hook = () => post(daemon, "hooks/claude", { tool_name: "Bash", tool_input: { command: "x".repeat(4000) } });
  database.exec("CREATE TRIGGER refuse BEFORE INSERT ON activity BEGIN SELECT RAISE(ABORT, 'refused'); END");
  await hook();
  await until("the status to say so", () => status().degraded.includes("activity"));
  assert.match(daemon.cli("activity").stderr, /the newest 1 records can't be written.*refused/);

  let calls = 1;
  for (; status().activity.missing === 0; calls += 500) {
    for (let round = 0; round < 25; round++) await Promise.all(Array.from({ length: 20 }, hook));
  }
  const { activity, warnings } = status();
  assert.equal(activity.waiting + activity.missing, calls);
  assert.match(warnings.join(), new RegExp(`${activity.missing} activity records are missing`));

  database.exec("DROP TRIGGER refuse");
  await until("the rest to be written", () => status().status === "ok");
  const [gap] = JSON.parse(towline(daemon, "activity", "--json", "--outcome", "missing")).items;
  assert.equal(gap.missing, activity.missing);
  assert.equal(gap.seq, activity.waiting + 1);
});

test("a denial that the database refuses is still counted, and keeps no other out of the audit log", async (t) => {
  const daemon = await Daemon.forTest(t, { rules: [{ on: "hook:*", then: "deny" }] });
  const database = open(t, daemon);
  database.exec(`CREATE TRIGGER refuse BEFORE INSERT ON audit WHEN NEW.subject = 'hook:Bad'
    BEGIN SELECT RAISE(ABORT, 'refused'); END`);
  for (const tool_name of ["Bad", "Good"]) await post(daemon, "hooks/claude", { tool_name, tool_input: {} });
  await until("the second denial", () => audit(daemon).some(({ subject }) => subject === "hook:Good"));
  const counted = audit(daemon).find(({ action, subject }) => action === "deny" && subject === "*");
  assert.equal(counted?.detail.count, 1);
});

test("a reload is audited as it ended", async (t) => {
  const folder = temporaryFolder(t);
  const config = join(folder, "towline.toml");
  writeFileSync(config, "");
  const daemon = await Daemon.forTest(t, { config });
  const database = open(t, daemon);
  const reloads = () => audit(daemon).filter(({ action }) => action.startsWith("config."));
  /** @type {(table: string) => void} */
  const refuse = (table) =>
    database.exec(`DROP TRIGGER IF EXISTS refuse;
      CREATE TRIGGER refuse BEFORE INSERT ON ${table} BEGIN SELECT RAISE(ABORT, 'no ${table}'); END`);

  // Recording its agents is the last thing that can stop a reload.
  refuse("agents");
  writeFileSync(config, "[agents.dev]\ncommand = 'cat'\ncwd = '.'");
  assert.notEqual(daemon.cli("reload").status, 0);
  const [failed, ...others] = reloads();
  assert.deepEqual([failed.action, others], ["config.reload_failed", []]);
  assert.match(failed.detail.error, /no agents/);

  // A plan that has left the watched folders is announced only after the new config has taken effect.
  writeFileSync(join(folder, "a.md"), "# PRP-001: A\n");
  writeFileSync(config, "[prps]\ndirs = ['.']");
  assert.equal(daemon.cli("reload").status, 0);
  refuse("events");
  writeFileSync(config, "");
  assert.match(daemon.cli("reload").stderr, /the plans could not be read again/);
  const actions = reloads().map(({ action }) => action);
  assert.deepEqual(actions, ["config.reload_incomplete", "config.reload", "config.reload", "config.reload_failed"]);
});

test("a signal that no agent takes reaches a person in time though the clock was set back", async (t) => {
  const plans = temporaryFolder(t);
  const prps = { dirs: [plans], escalate_after: "3s", routes: [{ signals: ["tr"], to: "dev" }] };
  // This agent never answers.
  const daemon = await Daemon.forTest(t, { prps, agents: { dev: { command: "sleep", args: ["600"], cwd: plans } } });
  const database = open(t, daemon);
  writeFileSync(join(plans, "a.md"), "# PRP-001: A\n\n## progress\n[tr] 3 fail\n");
  await until("the message", () => database.prepare("SELECT 1 FROM messages").get());

  // This is how the message looks once the clock has gone back by a day.
  const tomorrow = new Date(Date.now() + 86_400_000).toISOString();
  await daemon.crashAndRestart(async () => {
    database.prepare("UPDATE messages SET body = json_set(body, '$.created_at', ?)").run(tomorrow);
  });
  try {
    assert.equal((await onlyPending(daemon)).action, "signal:tr");
  } finally {
    // An agent outlives its daemon.
    towline(daemon, "agent", "stop", "dev");
  }
});

test("an agent and a notification that failed are tried again though the clock was set back meanwhile", async (t) => {
  let posts = 0;
  const target = createServer((_request, response) => response.writeHead(++posts === 1 ? 500 : 200).end());
  await once(target.listen(0, "127.0.0.1"), "listening");
  t.after(() => target.close().closeAllConnections());
  const folder = temporaryFolder(t);
  const config = join(folder, "towline.toml");
  const agent = "[agents.dev]\ncommand = 'sh'\nargs = ['-c', 'echo >> starts']\ncwd = '.'";
  writeFileSync(config, `${agent}\n[[notify]]\nurl = 'http://127.0.0.1:${target.address().port}'\nformat = 'ntfy'`);
  const daemon = await Daemon.forTest(t, { config });
  const database = open(t, daemon);
  daemon.cli("agent", "start", "dev");
  await until("a first try at the notification", () => database.prepare("SELECT 1 FROM notifications WHERE attempts > 0").get());

  const starts = () => readFileSync(join(folder, "starts"), "utf8").length;
  let before;
  await daemon.crashAndRestart(async () => {
    const tomorrow = new Date(Date.now() + 86_400_000);
    database.prepare("UPDATE agents SET body = json_set(body, '$.retry_at', ?)").run(tomorrow.toISOString());
    database.prepare("UPDATE notifications SET due_at = ?").run(tomorrow.getTime());
    before = starts();
  });
  await until("the agent to be started again", () => starts() > before);
  await until("the notification to be sent again", () => posts > 1);
  towline(daemon, "agent", "stop", "dev");
});
