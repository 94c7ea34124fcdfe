// A conversation with an agent in the console, on a phone. With TOWLINE_SCREENSHOTS set to a folder, pages are saved there.

import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { after, test } from "node:test";

import { towline } from "./support/approvals.js";
import { barriers, launch, newPage, pair, SIZES, untilLive } from "./support/browser.js";
import { Daemon } from "./support/daemon.js";
import { node } from "./support/eras.js";
import { temporaryFolder } from "./support/folders.js";
import { until } from "./support/wait.js";
import { read } from "./support/workshop.js";

const browser = await launch();
after(() => browser.close());

const button = (within, name) => within.getByRole("button", { name, exact: true });
const say = (text) => ({ update: { sessionUpdate: "agent_message_chunk", content: { type: "text", text } } });
const call = (toolCallId, rest) => ({ update: { sessionUpdate: "tool_call", toolCallId, ...rest } });
const printing = (text) => ({ status: "completed", content: [{ type: "content", content: { type: "text", text } }] });

/** Opens the page of an agent `dev` that plays these scripts. */
async function open(t, scripts, size = SIZES.phone) {
  const page = await newPage(t, browser, size);
  // Agents outlive the daemon, so they are ended first. Hooks run in order.
  t.after(() => ["dev", "builder"].forEach((agent) => daemon.cli("agent", "stop", agent)));
  const folder = temporaryFolder(t);
  const write = (name, steps = []) => writeFileSync(join(folder, name), JSON.stringify(steps));
  for (const [name, steps] of Object.entries(scripts)) write(name, steps);
  const config = join(folder, "towline.toml");
  const { command, args } = node("fixtures/replay-agent.js");
  const keys = Object.entries({ command, args, cwd: folder }).map(([key, it]) => `${key} = ${JSON.stringify(it)}`);
  writeFileSync(config, ["[agents.dev]", ...keys].join("\n"));
  const daemon = await Daemon.forTest(t, { config });
  await pair(page, daemon, "pixel");
  await page.goto(`${daemon.url}/agents/dev`);
  await untilLive(page);
  const send = (text) => towline(daemon, "agent", "send", "--detach", "dev", text).trim();
  const reaches = (id, state) => until(state, async () => (await read(daemon, `messages/${id}`)).state === state);
  return { page, daemon, config, write, send, reaches };
}

async function inspect(page, name) {
  for (const colorScheme of ["dark", "light"]) {
    await page.emulateMedia({ colorScheme });
    const folder = process.env.TOWLINE_SCREENSHOTS;
    if (folder) await page.screenshot({ path: join(folder, `conversation-${name}-${colorScheme}.png`) });
    assert.deepEqual(await barriers(page), [], `${name}, ${colorScheme}`);
  }
  assert.equal(await page.locator("html").evaluate((root) => root.scrollWidth), page.viewportSize().width);
}

/** Whether all of something is inside the part of the turns that can be seen. */
async function isInSight(page, locator) {
  const turns = await page.locator("#turns").boundingBox();
  const box = await locator.boundingBox();
  return box.y >= turns.y && box.y + box.height <= turns.y + turns.height;
}

test("a tool call shows its named input, its diff, and both ends of its output in colour", async (t) => {
  const lines = Array.from({ length: 20_000 }, (_, n) => `\x1b[32m✓\x1b[0m <b>cart</b> adds item ${n}\n`).join("");
  const plan = (status) => ({
    update: {
      sessionUpdate: "plan",
      entries: [
        { content: "Run the tests", status: "completed" },
        { content: "Raise the number of tries", status },
        { content: "Write it up", status: "pending" },
      ],
    },
  });
  const link = { type: "resource_link", name: "report", uri: "file:///srv/report.md" };
  const { page, send, reaches } = await open(t, {
    Mend: [
      plan("pending"),
      call("test", { title: "npm test", ...printing(`${lines}\x1b[1;31m1 failed\x1b[0m\n`) }),
      plan("in_progress"),
      call("edit", {
        title: "Edit retry.js",
        status: "completed",
        rawInput: { old: 3, new: 5 },
        content: [{ type: "diff", path: "retry.js", oldText: "tries = 3\n", newText: "tries = 5\n" }],
      }),
      { update: { sessionUpdate: "agent_message_chunk", content: link } },
    ],
  });
  await reaches(send("Mend the retries"), "done");
  await page.locator(".prose").getByText("[link: report (file:///srv/report.md)]").waitFor();
  assert.equal(await page.locator(".plan .started").textContent(), "▸Raise the number of tries");

  await page.getByText("Edit retry.js").click();
  assert.deepEqual(await page.locator(".diff :is(del, ins)").allTextContents(), ["-tries = 3", "+tries = 5"]);
  assert.deepEqual(await page.locator(".step .members > div").allTextContents(), ["old3", "new5"]);
  await inspect(page, "edit");

  await page.getByText("npm test").click();
  const output = await page.locator(".step pre").allTextContents();
  assert.match(output[0], /^✓ <b>cart<\/b> adds item 0\n/);
  assert.match(output[1], /adds item 19999\n1 failed\n$/);
  const colour = (locator) => locator.evaluate((piece) => piece.ownerDocument.defaultView.getComputedStyle(piece).color);
  assert.equal(await colour(page.getByText("1 failed")), "rgb(179, 32, 47)");
  await page.getByText("1 failed").scrollIntoViewIfNeeded();
  await inspect(page, "output");

  await page.getByRole("link", { name: "Show all" }).click();
  let all = "";
  for (const part of [1, 2, 3]) {
    await page.getByText(`Part ${part} of 3`).first().waitFor();
    all += await page.locator("pre").textContent();
    if (part < 3) await page.getByRole("link", { name: "Next" }).first().click();
  }
  assert.ok(all === `${lines.replaceAll("\x1b[32m", "").replaceAll("\x1b[0m", "")}1 failed\n`);
});

test("on a phone the live reply, Interrupt and the draft stay at hand, and a table keeps its words whole", async (t) => {
  const table = "| Module | Responsibility | Maintainer | Dependencies | Coverage |\n|-|-|-|-|-|\n";
  const row = "| authentication | authorization | infrastructure | cryptography | uninstrumented |\n";
  const { page, send } = await open(t, {
    Survey: [say(`${"A paragraph.\n\n".repeat(30)}${table}${row}\nStill writing`), { until: "never" }],
  });
  send("Survey the modules");
  for (let n = 1; n <= 55; n++) send(`Then do thing number ${n}`);
  await page.getByText("50+ waiting").waitFor();
  await page.getByText("Still writing").waitFor();
  assert.ok(await isInSight(page, page.getByText("Still writing")));
  assert.ok(await button(page, "Interrupt").isVisible());
  const heights = await page.locator("td, th").evaluateAll((cells) => cells.map((cell) => cell.clientHeight));
  assert.ok(heights.length === 10 && Math.max(...heights) < 35, `${heights}`);

  const field = page.getByLabel("Message", { exact: true });
  await field.fill("Half a thought");
  await inspect(page, "queued");
  await page.getByRole("link", { name: "Status and queue" }).click();
  await page.getByRole("heading", { name: "Dead letters" }).waitFor();
  await page.locator("#tabs").getByRole("link", { name: "Inbox" }).click();
  await page.getByText("Nothing waits for you").waitFor();
  await page.goBack();
  await page.getByRole("link", { name: "Conversation" }).click();
  await until("the draft", async () => (await field.isVisible()) && (await field.inputValue()) === "Half a thought");

  await button(page, "Send").click();
  await until("the field to be cleared", async () => (await field.inputValue()) === "");
  await page.reload();
  await untilLive(page);
  assert.equal(await field.inputValue(), "");
});

test("an interrupted attempt stays at its place in time, with what was cut off and withdrawn", async (t) => {
  const push = (title) => ({ ask: { toolCallId: title, title, kind: "execute" } });
  const { page, daemon, write, send, reaches } = await open(t, {
    Migrate: [
      call("drop", { title: "psql -c 'DROP TABLE carts'", status: "in_progress" }),
      push("git push"),
      push("git push --force"),
      { until: "never" },
    ],
  });
  const id = send("Migrate the carts");
  const pending = async () => (await read(daemon, "approvals?state=pending")).items;
  await until("both requests", async () => (await pending()).length === 2);
  towline(daemon, "reject", (await pending()).find((it) => it.arguments.command === "git push").id);
  const states = () => page.locator(".step .badge").allTextContents();
  await until("one refusal", async () => `${await states()}` === "running,refused,waiting");
  await button(page, "Interrupt").click();
  await until("the turn to die", async () => `${await states()}` === "cut off,refused,withdrawn");

  write("Migrate", [say("Migrated.")]);
  await reaches(send("Chat 0"), "done");
  towline(daemon, "agent", "retry", id);
  await page.getByText("Migrated.").waitFor();
  const prompts = () => page.locator(".prompt p").allTextContents();
  assert.deepEqual(await prompts(), ["Migrate the carts", "Chat 0", "Migrate the carts"]);
  assert.equal(`${await states()}`, "cut off,refused,withdrawn");
  await inspect(page, "retried");
});

test("an attempt that is older than its message's page is on an earlier page, and only there", async (t) => {
  const { page, daemon, write, send, reaches } = await open(t, { Migrate: [{ end: "max_tokens" }] }, SIZES.desktop);
  const id = send("Migrate");
  const chats = Array.from({ length: 21 }, (_, n) => `Chat ${n}`);
  await reaches(chats.map(send).at(-1), "done");
  write("Migrate");
  towline(daemon, "agent", "retry", id);
  await reaches(id, "done");
  await page.reload();
  await untilLive(page);
  await inspect(page, "desktop");
  const all = await page.locator(".prompt p").allTextContents();
  const earlier = page.getByRole("link", { name: "Earlier" });
  while (await earlier.count()) {
    await page.goto(new URL(await earlier.getAttribute("href"), page.url()).href);
    await untilLive(page);
    all.unshift(...(await page.locator(".prompt p").allTextContents()));
  }
  assert.deepEqual(all, ["Migrate", ...chats, "Migrate"]);
});

test("what an agent writes after its turn's end appears in that turn, on a page that is open", async (t) => {
  const { page, write, send, reaches } = await open(t, {
    Build: [say("Started."), { end: "end_turn" }, { until: "built" }, say(" The build has passed.")],
  });
  await reaches(send("Build it"), "done");
  await page.locator(".turn[data-shown]").getByText("Started.").waitFor();
  write("built");
  await page.locator(".turn").getByText("Started. The build has passed.").waitFor();
});

test("the list shows dead letters, and a renamed agent's can be read, sent on and discarded", async (t) => {
  const { page, daemon, config, write, send, reaches } = await open(t, { Fail: [say("Half."), { end: "max_tokens" }] });
  send("Fail once");
  await reaches(send("Fail twice"), "dead");
  await page.goto(`${daemon.url}/agents`);
  await page.locator("#agent-dev").getByText("2 dead letters").waitFor();

  writeFileSync(config, readFileSync(config, "utf8").replace("agents.dev", "agents.builder"));
  towline(daemon, "reload");
  await page.reload();
  await page.locator("#agent-dev").getByText("no longer in the config").waitFor();
  await inspect(page, "list");
  await page.getByText("2 dead letters").click();
  const letter = (text) => page.locator("#dead .entry", { hasText: text });
  await letter("Fail once").waitFor();
  await inspect(page, "removed");
  write("Fail", [say("Whole.")]);
  await button(letter("Fail twice"), "Send on").click();
  await button(letter("Fail once"), "Discard").click();
  await page.getByText("None. A message whose turn").waitFor();
  await page.getByRole("link", { name: "Conversation" }).click();
  await page.getByText("Half.").nth(1).waitFor();
  await page.goto(`${daemon.url}/agents/builder`);
  await page.locator(".turn", { hasText: "Fail twice" }).getByText("Whole.").waitFor();
});
