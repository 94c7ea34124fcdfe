// A remote server on the HTTP+SSE transport of 2024-11-05, which the config names only by its URL.

import assert from "node:assert/strict";
import { test } from "node:test";

import { ANSWERS, connect } from "./support/clients.js";
import { Daemon } from "./support/daemon.js";
import { ERAS } from "./support/eras.js";
import { serveRemote } from "./support/remote.js";

for (const era of ERAS) {
  test(`an HTTP+SSE server is found out, and serves a ${era} client with progress and sampling`, async (t) => {
    const daemon = await Daemon.forTest(t, { servers: { old: await serveRemote(t, "sse") } });
    const { client, call, inbox } = await connect(t, era, daemon.http());

    assert.ok((await client.listTools()).tools.some(({ name }) => name === "old__test_sampling"));
    const [resource] = (await client.readResource({ uri: "test://static-text" })).contents;
    assert.equal(resource.text, "Slack water at noon.");

    await call("old__test_tool_with_progress", {}, { progressToken: "mine" });
    const reports = await inbox.expect("notifications/progress", 3);
    assert.deepEqual(
      reports.map(({ progressToken, progress }) => `${progressToken} ${progress}`),
      ["mine 0", "mine 50", "mine 100"],
    );

    assert.deepEqual(JSON.parse(await call("old__test_sampling", { prompt: "Name a knot." })), ANSWERS.sampling);
  });
}
