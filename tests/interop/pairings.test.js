// Each official TypeScript client with each release of the reference server, over HTTP and through `towline stdio`.

import assert from "node:assert/strict";
import { after, afterEach, before, describe, test } from "node:test";

import { ANSWERS, connect } from "./support/clients.js";
import { Daemon } from "./support/daemon.js";
import { ERAS, EVERYTHING } from "./support/eras.js";

const DOCUMENT = "demo://resource/static/document/architecture.md";

const names = (items) => items.map(({ name }) => name);

/** What holds whichever eras meet. */
function anyServer(open) {
  test("lists and calls tools", async (t) => {
    const { client, call } = await open(t);
    assert.ok(names((await client.listTools()).tools).includes("echo"));
    const message = 'two\nlines, "quoted", ⚓ and 🚢';
    assert.equal(await call("echo", { message }), `Echo: ${message}`);
  });

  test("gets structured content", async (t) => {
    const { client } = await open(t);
    // The client checks a result against the output schema of a tool that it has listed.
    await client.listTools();
    const result = await client.callTool({ name: "get-structured-content", arguments: { location: "Chicago" } });
    assert.equal(typeof result.structuredContent.temperature, "number");
    assert.deepEqual(result.structuredContent, JSON.parse(result.content[0].text));
  });

  test("gets a tool's failure as a result", async (t) => {
    const { client } = await open(t);
    const result = await client.callTool({ name: "get-sum", arguments: { a: "one", b: 2 } });
    assert.equal(result.isError, true);
    assert.match(result.content[0].text, /expected number/);
  });

  test("lists and reads resources", async (t) => {
    const { client } = await open(t);
    assert.ok((await client.listResources()).resources.some(({ uri }) => uri === DOCUMENT));
    const [document] = (await client.readResource({ uri: DOCUMENT })).contents;
    assert.equal(document.uri, DOCUMENT);
    assert.match(document.text, /Architecture/);
  });

  test("lists templates and reads through one", async (t) => {
    const { client } = await open(t);
    const { resourceTemplates } = await client.listResourceTemplates();
    assert.ok(resourceTemplates.some(({ uriTemplate }) => uriTemplate === "demo://resource/dynamic/blob/{resourceId}"));
    const [{ blob }] = (await client.readResource({ uri: "demo://resource/dynamic/blob/7" })).contents;
    assert.match(atob(blob), /^Resource 7: /);
  });

  test("lists and gets prompts", async (t) => {
    const { client } = await open(t);
    assert.ok(names((await client.listPrompts()).prompts).includes("args-prompt"));
    const { messages } = await client.getPrompt({ name: "args-prompt", arguments: { city: "Tromsø" } });
    assert.match(messages[0].content.text, /weather in Tromsø/);
  });

  test("completes an argument in the light of another", async (t) => {
    const { client } = await open(t);
    const { completion } = await client.complete({
      ref: { type: "ref/prompt", name: "completable-prompt" },
      argument: { name: "name", value: "E" },
      context: { arguments: { department: "Sales" } },
    });
    assert.deepEqual(completion.values, ["Eve"]);
  });

  test("gets progress in order, under its own token", async (t) => {
    const { call, inbox } = await open(t);
    await call("trigger-long-running-operation", { duration: 0.03, steps: 3 }, { progressToken: "mine" });
    const reports = await inbox.expect("notifications/progress", 3);
    assert.deepEqual(
      reports.map(({ progressToken, progress, total }) => `${progressToken} ${progress}/${total}`),
      ["mine 1/3", "mine 2/3", "mine 3/3"],
    );
  });

  test("answers a request for sampling", async (t) => {
    const { call, inbox } = await open(t);
    const text = await call("trigger-sampling-request", { prompt: "Name a knot.", maxTokens: 17 });
    assert.ok(text.includes(ANSWERS.sampling.content.text), text);
    const [request, ...repeats] = inbox.received("sampling/createMessage");
    assert.match(request.messages[0].content.text, /Name a knot\.$/);
    assert.equal(request.maxTokens, 17);
    assert.deepEqual(repeats, []);
  });

  test("answers an elicitation", async (t) => {
    const { call, inbox } = await open(t);
    assert.match(await call("trigger-elicitation-request"), /- Name: Ishmael/);
    const [request, ...repeats] = inbox.received("elicitation/create");
    assert.deepEqual(request.requestedSchema.required, ["name"]);
    assert.deepEqual(repeats, []);
  });

  test("gives its roots to a process of its own", async (t) => {
    const { call } = await open(t, "own");
    const text = await call("get-roots-list");
    assert.ok(text.includes(ANSWERS.root.uri), text);
  });
}

/** Subscribes, has `change` make the server announce an update, and unsubscribes. */
async function expectUpdate({ subscribe, inbox }, change) {
  const unsubscribe = await subscribe(DOCUMENT);
  await change();
  const [update] = await inbox.expect("notifications/resources/updated");
  assert.equal(update.uri, DOCUMENT);
  await unsubscribe();
}

/** This release sends logs and updates from timers that a tool toggles. Each fires once as it starts. */
function legacyServer(open) {
  test("gets the server's logs", async (t) => {
    const { call, wantLogs, inbox } = await open(t);
    await call("toggle-simulated-logging", {}, await wantLogs("debug"));
    await call("toggle-simulated-logging");
    const [{ level, data }] = await inbox.expect("notifications/message");
    assert.match(data, new RegExp(`^${level}.level.message`, "i"));
  });

  test("is told when a resource changes", async (t) => {
    const session = await open(t);
    await expectUpdate(session, async () => {
      await session.call("toggle-subscriber-updates");
      await session.call("toggle-subscriber-updates");
    });
  });

  test("keeps its roots from a shared process", async (t) => {
    const { client } = await open(t);
    // The server lists each of these only if it was offered the capability.
    const tools = names((await client.listTools()).tools);
    assert.ok(tools.includes("trigger-sampling-request"));
    assert.ok(!tools.includes("get-roots-list"));
  });
}

function modernServer(open) {
  test("reaches the server in its newer era", async (t) => {
    const { client } = await open(t);
    // The server lists the first only in the newer era, and the second only in the older.
    const tools = names((await client.listTools()).tools);
    assert.ok(tools.includes("trigger-event"));
    assert.ok(!tools.includes("toggle-simulated-logging"));
  });

  test("gets the server's logs from its chosen level up", async (t) => {
    const { call, wantLogs, inbox } = await open(t);
    await call("trigger-log-messages", {}, await wantLogs("error"));
    const lines = await inbox.expect("notifications/message", 4);
    assert.deepEqual(
      lines.map(({ level }) => level),
      ["error", "critical", "alert", "emergency"],
    );
  });

  test("is told when a resource changes", async (t) => {
    const session = await open(t);
    await expectUpdate(session, () => session.call("trigger-resource-update", { uri: DOCUMENT }));
  });

  test("is told when a list changes", async (t) => {
    const { call, watchPrompts, inbox } = await open(t);
    await watchPrompts();
    await call("trigger-list-changed", { list: "prompts" });
    assert.equal((await inbox.expect("notifications/prompts/list_changed")).length, 1);
  });

  test("answers two elicitations that the server links by its state", async (t) => {
    const { call, inbox } = await open(t);
    assert.equal(await call("trigger-multi-step-elicitation"), "Ishmael's favorite color is green.");
    assert.equal(inbox.received("elicitation/create").length, 2);
  });
}

for (const door of ["http", "stdio"]) {
  for (const clientEra of ERAS) {
    for (const serverEra of ERAS) {
      describe(`over ${door}, a ${clientEra} client of a ${serverEra} server`, () => {
        let daemon;
        before(() => {
          const shared = EVERYTHING[serverEra];
          daemon = new Daemon({ servers: { shared, own: { ...shared, isolation: "client" } } });
          return daemon.start();
        });
        afterEach((t) => daemon.explainFailure(t));
        after(() => daemon?.dispose());

        const open = (t, server = "shared") => connect(t, clientEra, daemon[door](server));
        anyServer(open);
        (serverEra === "legacy" ? legacyServer : modernServer)(open);
      });
    }
  }
}

for (const era of ERAS) {
  test(`a ${era} client is refused without a key`, async (t) => {
    const daemon = await Daemon.forTest(t, { only: EVERYTHING[era] });
    await assert.rejects(connect(t, era, { url: daemon.http().url }), (error) => (error.status ?? error.code) === 401);
  });
}
