// The database refuses some writes for a while.

import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { DatabaseSync } from "node:sqlite";
import { test } from "node:test";

import { Daemon } from "./support/daemon.js";
import { temporaryFolder } from "./support/folders.js";
import { PATIENCE_MS, until } from "./support/wait.js";

test("clients are told to list again when a plan's event could not be stored", async (t) => {
  const plans = temporaryFolder(t);
  const daemon = await Daemon.forTest(t, { prps: { dirs: [plans] } });
  const database = new DatabaseSync(join(daemon.stdio().env.TOWLINE_DATA_DIR, "towline.db"), { timeout: PATIENCE_MS });
  t.after(() => database.close());
  database.exec("CREATE TRIGGER refuse BEFORE INSERT ON events BEGIN SELECT RAISE(ABORT, 'refused'); END");
  writeFileSync(join(plans, "a.md"), "# PRP-001: A\n");
  await until("the event to be refused", () => daemon.log.includes("could not announce a change to a plan"));

  database.exec("DROP TRIGGER refuse");
  const kinds = await until("an event", () => database.prepare("SELECT kind FROM events").get());
  assert.equal(kinds.kind, "reset");
});
