// The everything, filesystem and git servers behind one /mcp, from a client's config file, over every transport.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { after, afterEach, before, describe, test } from "node:test";

import { ANSWERS, connect, DOORS } from "./support/clients.js";
import { Daemon } from "./support/daemon.js";
import { ERAS } from "./support/eras.js";
import { newProject } from "./support/project.js";

const DOCUMENT = "demo://resource/static/document/architecture.md";
const TEMPLATE = "demo://resource/dynamic/text/{resourceId}";

const names = (items) => items.map(({ name }) => name);

const project = newProject({ after });
const daemon = new Daemon(project.options);
before(() => daemon.start());
after(() => daemon.dispose());

for (const door of DOORS) {
  for (const era of ERAS) {
    describe(`over ${door}, a ${era} client of three servers`, () => {
      afterEach((t) => daemon.explainFailure(t));
      const open = (t) => connect(t, era, daemon[door]());

      test("calls each, and finds all their tools in one list", async (t) => {
        const { client, call } = await open(t);
        const file = `${door}-${era}.txt`;
        const content = 'two\nlines, "quoted", ⚓';

        assert.equal(await call("everything__echo", { message: content }), `Echo: ${content}`);
        await call("filesystem__write_file", { path: join(project.folder, file), content });
        assert.equal(readFileSync(join(project.folder, file), "utf8"), content);
        const status = await call("git__git_status", { repo_path: project.folder });
        assert.ok(status.includes(file), status);

        const tools = names((await client.listTools()).tools);
        for (const tool of ["everything__echo", "filesystem__write_file", "git__git_status"]) {
          assert.ok(tools.includes(tool), `${tool} is not among ${tools}`);
        }
        assert.equal(new Set(tools).size, tools.length);
      });

      test("lists, gets and completes prompts", async (t) => {
        const { client } = await open(t);
        const name = "everything__args-prompt";
        assert.ok(names((await client.listPrompts()).prompts).includes(name));
        const { messages } = await client.getPrompt({ name, arguments: { city: "Tromsø" } });
        assert.match(messages[0].content.text, /weather in Tromsø/);

        const { completion } = await client.complete({
          ref: { type: "ref/prompt", name: "everything__completable-prompt" },
          argument: { name: "name", value: "E" },
          context: { arguments: { department: "Sales" } },
        });
        assert.deepEqual(completion.values, ["Eve"]);
      });

      test("lists and reads resources, and completes and reads a template", async (t) => {
        const { client } = await open(t);
        assert.ok((await client.listResources()).resources.some(({ uri }) => uri === DOCUMENT));
        const [document] = (await client.readResource({ uri: DOCUMENT })).contents;
        assert.equal(document.uri, DOCUMENT);
        assert.match(document.text, /Architecture/);

        const { resourceTemplates } = await client.listResourceTemplates();
        assert.ok(resourceTemplates.some(({ uriTemplate }) => uriTemplate === TEMPLATE));
        const { completion } = await client.complete({
          ref: { type: "ref/resource", uri: TEMPLATE },
          argument: { name: "resourceId", value: "7" },
        });
        assert.deepEqual(completion.values, ["7"]);
        const [{ text }] = (await client.readResource({ uri: TEMPLATE.replace("{resourceId}", "7") })).contents;
        assert.match(text, /^Resource 7: /);
      });

      test("is told when a resource changes", async (t) => {
        const { call, subscribe, inbox } = await open(t);
        const unsubscribe = await subscribe(DOCUMENT);
        // The server's timer fires once as it starts.
        await call("everything__toggle-subscriber-updates");
        await call("everything__toggle-subscriber-updates");
        const [update] = await inbox.expect("notifications/resources/updated");
        assert.equal(update.uri, DOCUMENT);
        await unsubscribe();
      });

      test("gets progress in order, and answers sampling and elicitation once each", async (t) => {
        const { call, inbox } = await open(t);
        await call("everything__trigger-long-running-operation", { duration: 0.03, steps: 3 }, { progressToken: "p" });
        const reports = await inbox.expect("notifications/progress", 3);
        assert.deepEqual(
          reports.map(({ progressToken, progress, total }) => `${progressToken} ${progress}/${total}`),
          ["p 1/3", "p 2/3", "p 3/3"],
        );

        const sampled = await call("everything__trigger-sampling-request", { prompt: "Name a knot." });
        assert.ok(sampled.includes(ANSWERS.sampling.content.text), sampled);
        assert.match(await call("everything__trigger-elicitation-request"), /- Name: Ishmael/);
        assert.equal(inbox.received("sampling/createMessage").length, 1);
        assert.equal(inbox.received("elicitation/create").length, 1);
      });
    });
  }
}
