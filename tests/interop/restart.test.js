// A client that launched `towline stdio` never launches it again, so the command must outlast the daemon.

import assert from "node:assert/strict";
import { test } from "node:test";

import { connect } from "./support/clients.js";
import { Daemon } from "./support/daemon.js";
import { ERAS, EVERYTHING } from "./support/eras.js";

for (const era of ERAS) {
  test(`a ${era} client of towline stdio carries on after the daemon restarts on a new port`, async (t) => {
    const daemon = await Daemon.forTest(t, { only: EVERYTHING[era] });
    const { call } = await connect(t, era, daemon.stdio());
    assert.equal(await call("echo", { message: "before" }), "Echo: before");

    await daemon.stop();
    await daemon.start();

    assert.equal(await call("echo", { message: "after" }), "Echo: after");
    // This works only if the new daemon has learned the client's capabilities.
    assert.match(await call("trigger-elicitation-request"), /- Name: Ishmael/);
  });
}
