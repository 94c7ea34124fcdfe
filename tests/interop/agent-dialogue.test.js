// What Towline tells each real agent besides prompts, and what it learns: steering, notes, questions, models, images and cost.

import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { after, afterEach, before, describe, test } from "node:test";
import { crc32, deflateSync } from "node:zlib";

import { AgentRig } from "./support/agent-rig.js";
import { towline } from "./support/approvals.js";
import { toPairs } from "./support/daemon.js";
import { scripted, USAGE } from "./support/model/index.js";
import { CLAUDE, CODEX, OPENCODE, REAL_AGENTS } from "./support/real-agents.js";
import { until } from "./support/wait.js";

const START_MS = 70_000;

/** A model that is not the agent's default: its name in the config, and what shows in the request for it. */
const MODELS = {
  claude: ["haiku", /"model":"claude-haiku/],
  codex: ["gpt-5.5", /"model":"gpt-5.5"/],
  opencode: ["mock/priced", /"model":"priced"/],
  gemini: ["gemini-2.5-pro", /gemini-2.5-pro:stream/],
};

/** opencode knows of a model only what its config says. */
const PRICED = { cost: { input: 1, output: 1 }, limit: { context: 1e6, output: 1e3 }, modalities: { input: ["text", "image"] } };
const OPENCODE_FILES = {
  ".config/opencode/opencode.jsonc": JSON.stringify({ provider: { mock: { models: { priced: PRICED } } } }),
};

/** Noise can't be compressed, so this PNG has 5 MB, as a phone's photo does. */
function photo() {
  const side = 1300;
  const chunk = (type, data) => {
    const body = Buffer.concat([Buffer.from(type), data]);
    const [length, sum] = [Buffer.alloc(4), Buffer.alloc(4)];
    length.writeUInt32BE(data.length);
    sum.writeUInt32BE(crc32(body));
    return Buffer.concat([length, body, sum]);
  };
  const header = Buffer.from([0, 0, side >> 8, side & 255, 0, 0, side >> 8, side & 255, 8, 2, 0, 0, 0]);
  const rows = Array.from({ length: side }, () => Buffer.concat([Buffer.alloc(1), randomBytes(3 * side)]));
  const pixels = deflateSync(Buffer.concat(rows), { level: 0 });
  const signature = Buffer.from("89504e470d0a1a0a", "hex");
  return Buffer.concat([signature, chunk("IHDR", header), chunk("IDAT", pixels), chunk("IEND", Buffer.alloc(0))]);
}

for (const agent of REAL_AGENTS) {
  describe(agent.name, () => {
    const rig = new AgentRig(agent);
    const [model, modelInRequest] = MODELS[agent.name];
    const send = (...args) => towline(rig.daemon, "agent", "send", "--detach", "dev", ...args).trim();
    const timesShown = (text) => rig.model.request.split(text).length - 1;
    const settled = () => until("every message to settle", () => rig.list("agent", "messages").every((it) => it.finished_at));
    const tokens = () => (rig.status().tokens?.input ?? 0) + (rig.status().tokens?.output ?? 0);
    const perCall = USAGE.input + USAGE.output;

    before(() => {
      const table = toPairs({ command: agent.command, args: agent.args, cwd: rig.cwd, model }).join("\n");
      return rig.start({ table, files: () => (agent === OPENCODE ? OPENCODE_FILES : {}) });
    });
    after(() => rig.dispose());
    afterEach((t) => rig.daemon.explainFailure(t));

    test("it uses the configured model, and a message that steers reaches that once", async () => {
      const first = rig.send(agent.shell("touch one"));
      await rig.pending();
      const steering = send("--steer", "Mind the bollard.");
      await rig.approve();
      await rig.ended(first, "done");
      const { joined } = await rig.ended(steering, "done");
      assert.equal(joined, [CLAUDE, CODEX].includes(agent) ? first : null);
      assert.equal(timesShown("Mind the bollard."), 1);
      assert.match(rig.model.request, modelInRequest);
      assert.equal(rig.status().model, model);
    });

    test("the note of a rejected command or edit reaches the model once", async () => {
      const steps = { "Use a cleat": agent.shell("touch two"), "Use a fender": agent.write(join(rig.cwd, "two"), "x") };
      for (const [note, step] of Object.entries(steps)) {
        rig.send(step);
        towline(rig.daemon, "reject", (await rig.pending()).id, "-m", note);
        await settled();
        assert.equal(timesShown(note), 1, note);
        assert.equal(rig.list("agent", "messages")[0].state, "done");
      }
    });

    test("the tokens of each call are counted, also in a turn that is interrupted", async () => {
      const before = tokens();
      const id = rig.send(agent.shell("touch three"), agent.shell("touch four"));
      await rig.approve();
      await rig.approve();
      await rig.ended(id, "done");
      assert.equal(tokens() - before, 3 * perCall);

      const interrupted = rig.send(agent.shell("touch five"), agent.shell("touch six"));
      await rig.approve();
      await rig.pending();
      towline(rig.daemon, "agent", "interrupt", "dev");
      await rig.ended(interrupted, "dead");
      // opencode counts a call only once its tools have run.
      assert.equal(tokens() - before, (agent === OPENCODE ? 4 : 5) * perCall);
    });

    if (agent === CLAUDE) {
      test("its question is asked once, and the answer reaches the model", async () => {
        const options = ["Hemp", "Nylon"].map((label) => ({ label, description: `A rope of ${label}` }));
        const questions = [
          { question: "Which rope?", header: "Rope", options, multiSelect: true },
          { question: "Which spare?", header: "Spare", options, multiSelect: false },
        ];
        const id = rig.send({ tool: "AskUserQuestion", input: { questions } });
        const asked = await rig.pending();
        assert.equal(asked.action, "question:dev");
        towline(rig.daemon, "approve", asked.id, "--choice", "Hemp", "--choice", "Nylon", "--answer", "2=Sisal");
        await rig.ended(id, "done");
        assert.match(rig.shown, /Hemp, Nylon.*Sisal/);
      });

      test("a command in the background keeps its turn open, and what it says afterwards is in the reply", async () => {
        const command = "until [ -e go ]; do sleep 0.1; done";
        const id = rig.send({ tool: "Bash", input: { command, run_in_background: true } }, { text: "It runs." });
        await rig.approve();
        await until("the first answer", () => towline(rig.daemon, "agent", "transcript", "dev").includes("It runs."));
        assert.equal(rig.status().state, "working");
        writeFileSync(join(rig.cwd, "go"), "");
        assert.equal((await rig.ended(id, "done")).reply, "It runs.\n\nIt runs.");
      });
    }

    test("after a resume it has that model again, and its cost goes on without a leap", async () => {
      const earlier = rig.status().cost_usd;
      towline(rig.daemon, "agent", "stop", "dev");
      rig.daemon.cli("agent", "start", "dev");
      await until("the agent to be back", () => rig.status().state === "idle", START_MS);
      await rig.ended(rig.send(), "done");
      const now = rig.status().cost_usd;
      // Counting the earlier turns again would double it.
      if ([CLAUDE, OPENCODE].includes(agent)) assert.ok(earlier < now && now < 1.5 * earlier, `${earlier}, then ${now}`);
      else assert.equal(now, null);
      assert.match(rig.model.request, modelInRequest);
    });

    test("a photo and a text reach the model", async () => {
      const [image, text] = ["photo.png", "knots.txt"].map((name) => join(rig.root, name));
      writeFileSync(image, photo());
      writeFileSync(text, `sheepshank @${join(rig.root, "secret")}`);
      writeFileSync(join(rig.root, "secret"), "hunter2");
      await rig.ended(send("--attach", image, "--attach", text, scripted()), "done");
      assert.match(rig.model.request, /(iVBORw0KGgo|\/9j\/)[\w+/]{10000}/, "it got neither a PNG nor a JPEG");
      assert.equal(timesShown("sheepshank"), 1);
      assert.equal(timesShown("hunter2"), 0);
    });
  });
}
