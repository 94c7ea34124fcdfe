// The official Python client, in each era, with each release of the reference server.

import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { join } from "node:path";
import { test } from "node:test";
import { promisify } from "node:util";

import { Daemon } from "./support/daemon.js";
import { ERAS, EVERYTHING, REVISION } from "./support/eras.js";
import { PYTHON } from "./support/python.js";

const CLIENT = join(import.meta.dirname, "support/client.py");

const MODE = { legacy: "legacy", modern: "auto" };

for (const clientEra of ERAS) {
  for (const serverEra of ERAS) {
    test(`a ${clientEra} Python client lists and calls the tools of a ${serverEra} server`, async (t) => {
      const daemon = await Daemon.forTest(t, { only: EVERYTHING[serverEra] });
      const { url, key } = daemon.http();
      const args = [CLIENT, url, MODE[clientEra], "echo", JSON.stringify({ message: "ahoy ⚓" })];
      const env = { ...process.env, TOWLINE_TOKEN: key };
      const { stdout } = await promisify(execFile)(PYTHON, args, { env, signal: t.signal });

      const { revision, tools, result } = JSON.parse(stdout);
      assert.equal(revision, REVISION[clientEra]);
      assert.ok(tools.includes("echo") && tools.includes("get-sum"), tools.join());
      assert.deepEqual(result, { is_error: false, content: [{ type: "text", text: "Echo: ahoy ⚓" }] });
    });
  }
}
