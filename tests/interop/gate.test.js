// Rules over the real filesystem server, at the merged endpoint on every transport and at /ws.

import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";

import { approveWhileHeld } from "./support/approvals.js";
import { connect, DOORS } from "./support/clients.js";
import { Daemon } from "./support/daemon.js";
import { ERAS } from "./support/eras.js";
import { newProject } from "./support/project.js";
import { connectApp } from "./support/typed.js";

const rules = [
  { on: "tool:filesystem/write_file", when: 'args.path.endsWith("/log.txt")', then: "deny" },
  { on: "tool:filesystem/edit_file", then: "ask" },
];

const bridge = {
  write_file: { tool: "filesystem/write_file", arguments: "$" },
  edit_file: { tool: "filesystem/edit_file", arguments: "$" },
};

// Each way in gives a function that calls a tool of the filesystem server, and rejects if the tool does not succeed.

const overMcp = (door, era) => async (t, daemon) => {
  const { call } = await connect(t, era, daemon[door]());
  return (tool, args) => call(`filesystem__${tool}`, args);
};

async function overTyped(t, daemon) {
  const { request } = await connectApp(t, daemon.typed());
  return async (tool, args) => {
    const { type, message, data } = await request({ type: tool, ...args });
    assert.equal(type, `${tool}_result`, message);
    assert.ok(!data.isError, JSON.stringify(data));
  };
}

const WAYS = [
  ...DOORS.flatMap((door) => ERAS.map((era) => [`a ${era} client over ${door}`, overMcp(door, era)])),
  ["an app at /ws", overTyped],
];

for (const [who, open] of WAYS) {
  test(`for ${who}, a denied write never happens, and a held edit happens once it is approved`, async (t) => {
    const { folder, options } = newProject(t);
    const [path, other] = [join(folder, "log.txt"), join(folder, "other.txt")];
    const log = () => readFileSync(path, "utf8");
    writeFileSync(path, "END\n");
    const daemon = await Daemon.forTest(t, { ...options, rules, bridge });
    const call = await open(t, daemon);

    await assert.rejects(call("write_file", { path, content: "gone" }), /denie[sd]/i);
    await call("write_file", { path: other, content: "allowed" });
    assert.equal(readFileSync(other, "utf8"), "allowed");
    assert.equal(log(), "END\n");

    // Each run of this edit adds a line.
    const edit = { path, edits: [{ oldText: "END", newText: "cast off\nEND" }] };
    await approveWhileHeld(daemon, call("edit_file", edit), (approval) => {
      assert.equal(approval.action, "tool:filesystem/edit_file");
      assert.deepEqual(approval.arguments, edit);
      assert.equal(log(), "END\n");
    });
    await daemon.stop();
    assert.equal(log(), "cast off\nEND\n");
  });
}
