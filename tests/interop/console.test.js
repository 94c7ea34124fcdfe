// What a person does in the console, on a phone and on a desktop.

import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { after, test } from "node:test";

import { towline } from "./support/approvals.js";
import { barriers, launch, newPage, pair, SIZES, untilLive } from "./support/browser.js";
import { until } from "./support/wait.js";
import { ALLOWLIST, hold, read, workshop } from "./support/workshop.js";

const browser = await launch();
after(() => browser.close());

const button = (within, name) => within.getByRole("button", { name, exact: true });
const tab = (page, name) => page.locator("#tabs").getByRole("link", { name }).click();
const cardOf = (page, id) => page.locator(`article[id="${id}"]`);
const echo = (daemon, message) => hold(daemon, "everything", "echo", { message });

async function signedIn(t, options) {
  const page = await newPage(t, browser, options);
  const scene = await workshop(t);
  await pair(page, scene.daemon, "pixel");
  return { page, ...scene };
}

for (const [size, options] of Object.entries(SIZES)) {
  test(`${size}: a person approves, edits a proposal, rejects with a note and answers a plan`, async (t) => {
    const { page, daemon, allowlist, plans } = await signedIn(t, options);
    await page.getByText("Nothing waits for you").waitFor();
    const call = cardOf(page, await echo(daemon, "ahoy"));
    await call.getByText("Held by rule 2").waitFor();
    await button(call, "Approve").click();
    await call.getByText("Approved by pixel").waitFor();

    const proposed = { allowlist: `${ALLOWLIST}cdn.example.net\n`, justification: "The build needs it." };
    const proposal = cardOf(page, await hold(daemon, "supervise", "pipelock-block", proposed));
    assert.equal(await proposal.locator("ins").textContent(), "+cdn.example.net");
    await proposal.getByText("Edit", { exact: true }).click();
    await proposal.getByLabel("The file").fill("only.example.net\n");
    await button(proposal, "Approve edited").click();
    await until("the edit to be applied", () => readFileSync(allowlist, "utf8") === "only.example.net\n");

    const id = await echo(daemon, "no");
    await cardOf(page, id).getByText("Edit", { exact: true }).click();
    await cardOf(page, id).getByLabel("The arguments").fill("{broken");
    await button(cardOf(page, id), "Approve edited").click();
    await page.getByRole("alert").getByText("the edit is not JSON").waitFor();
    await cardOf(page, id).getByLabel("Note").fill("Not today");
    await button(cardOf(page, id), "Reject").click();
    await cardOf(page, id).getByText("Rejected by pixel").waitFor();
    assert.equal((await read(daemon, `approvals/${id}`)).notes, "Not today");

    writeFileSync(join(plans, "a.md"), "# PRP-001: Menu\n\n[aa] Which database?\n");
    await page.getByPlaceholder("Your answer").fill("SQLite");
    await button(page, "Answer").click();
    await until("the answer", () => readFileSync(join(plans, "a.md"), "utf8").includes("SQLite | pixel"));
    await page.getByText("Answered by pixel").waitFor();
    await button(page, "Clear decided").click();
    await page.getByText("Nothing waits for you").waitFor();
    await page.getByRole("link", { name: "History" }).click();
    await page.locator(".rows .badge").getByText("modified").waitFor();
  });

  test(`${size}: a live update moves no button and disturbs no typing, also across a restart`, async (t) => {
    const { page, daemon } = await signedIn(t, options);
    const [first, second] = [await echo(daemon, "one"), await echo(daemon, "two")];
    const note = cardOf(page, second).getByLabel("Note");
    await note.pressSequentially("half a tho");
    const places = () => Promise.all([button(cardOf(page, second), "Approve").boundingBox(), note.boundingBox()]);
    const before = await places();

    towline(daemon, "reject", first, "-m", "from the terminal");
    await cardOf(page, first).getByText("Rejected by admin").waitFor();
    await cardOf(page, await echo(daemon, "three")).waitFor();
    assert.deepEqual(await places(), before);

    await daemon.crashAndRestart(() => page.getByText("Offline").waitFor());
    await cardOf(page, await echo(daemon, "four")).waitFor();
    await untilLive(page);
    assert.deepEqual(await places(), before);

    towline(daemon, "approve", second);
    await cardOf(page, second).getByText("Approved by admin").waitFor();
    await page.keyboard.type("ught");
    assert.equal(await note.inputValue(), "half a thought");
    assert.deepEqual(await note.boundingBox(), before[1]);

    await page.context().setOffline(true);
    await page.getByText("Offline").waitFor();
    const missed = await echo(daemon, "while it slept");
    await page.context().setOffline(false);
    await cardOf(page, missed).waitFor();
    towline(daemon, "key", "revoke", "pixel");
    await page.getByRole("heading", { name: "Sign in" }).waitFor();
  });

  test(`${size}: a run is started, streamed, paused, followed through a restart, cancelled and downloaded`, async (t) => {
    const { page, daemon, folder } = await signedIn(t, options);
    await tab(page, "Runs");
    const gate = join(folder, "go");
    await page
      .getByLabel("Command")
      .fill(`printf '\\033[31mred\\033[0m\\n'; until [ -e ${gate} ]; do sleep 0.05; done; echo later >&2; sleep 100`);
    await button(page, "Run").click();
    const lines = page.locator(".lines");
    assert.equal(await lines.getByText("red").evaluate((piece) => piece.style.color), "rgb(255, 123, 134)");
    await button(page, "Pause").click();
    await page.locator(".badge").getByText("paused").waitFor();
    await daemon.crashAndRestart();
    writeFileSync(gate, "");
    await button(page, "Resume").click();
    await lines.getByText("later").waitFor();
    assert.deepEqual(await lines.locator("div").allTextContents(), ["red", "later"]);
    await button(page, "Cancel").click();
    await page.locator(".badge").getByText("cancelled").waitFor();
    const [download] = await Promise.all([
      page.waitForEvent("download"),
      page.getByRole("link", { name: "Download" }).click(),
    ]);
    assert.equal(readFileSync(await download.path(), "utf8"), "\x1b[31mred\x1b[0m\nlater\n");
  });

  test(`${size}: an agent is messaged, asks, is interrupted, and its dead letter is discarded`, async (t) => {
    const { page } = await signedIn(t, options);
    const send = async (text) => {
      await page.getByLabel("Message", { exact: true }).fill(text);
      await button(page, "Send").click();
      await page.locator(".prompt").getByText(text).waitFor();
    };
    await tab(page, "Agents");
    await page.getByRole("link", { name: "dev" }).click();
    await send("Fix the total");
    await page.locator("strong").getByText("tax is added before the discount").waitFor();
    await page.getByRole("link", { name: "Open the inbox" }).click();
    assert.match(await page.locator("ins").textContent(), /tax\(cut/);
    await button(page, "Approve").click();
    await page.getByText("Approved by pixel").waitFor();
    await page.goBack();
    await page.getByText("That is done.").waitFor();
    await page.getByText("npm test").click();
    await send("Wait for me");
    await page.getByText("41 passed").waitFor();
    await button(page, "Interrupt").click();
    await page.getByText("it was interrupted by pixel").first().waitFor();
    if (size === "phone") await page.getByRole("link", { name: "Status and queue" }).click();
    await button(page.locator("#dead"), "Discard").click();
    await page.getByText("None. A message whose turn").waitFor();
  });

  test(`${size}: a tool is called from its form, with progress, and is found in the activity`, async (t) => {
    const { page, daemon } = await signedIn(t, options);
    await tab(page, "Tools");
    await page.getByRole("link", { name: "Tools of everything" }).click();
    await page.getByRole("link", { name: "get-sum" }).click();
    await page.getByLabel("a", { exact: true }).fill("2");
    await page.getByLabel("b", { exact: true }).fill("40");
    await button(page, "Call").click();
    await page.locator("#result > * > pre").getByText("is 42").waitFor();

    await page.goto(page.url().replace("get-sum", "trigger-long-running-operation"));
    await page.getByLabel("duration").fill("100");
    await page.getByLabel("steps").fill("1000");
    await button(page, "Call").click();
    await page.locator("#result").getByText("of 1000").waitFor();
    await button(page, "Stop").click();
    await tab(page, "Tools");
    daemon.cli("call", "everything", "no-such-tool");
    await page.getByRole("link", { name: "See the calls" }).click();
    await page.locator(".row", { hasText: "no-such-tool" }).getByText("failed").waitFor();
    await page.locator(".row", { hasText: "get-sum" }).getByText("pixel").waitFor();
    await page.locator(".row", { hasText: "trigger-long" }).getByText("cancelled").waitFor();

    await page.getByLabel("Text to find").fill('"B":40');
    await page.getByLabel("Outcome").selectOption("ok");
    await button(page, "Search").click();
    await page.waitForURL(/outcome=ok/);
    await page.locator(".row", { hasText: "get-sum" }).click();
    await page.locator("#records").getByText("allowed").waitFor();
    assert.equal(await page.locator("#records > li").count(), 1);
    await page.getByLabel("Action").fill("tool:[");
    await button(page, "Search").click();
    await page.getByText("give an action such as").waitFor();
  });
}

test("what is approved or called is what was in sight, and a double tap does it once", async (t) => {
  const { page, daemon, allowlist } = await signedIn(t, SIZES.phone);
  const id = await hold(daemon, "supervise", "pipelock-block", { allowlist: "b.example.net\n", justification: "b" });
  await cardOf(page, id).waitFor();
  writeFileSync(allowlist, "z.example.net\n");
  assert.equal(daemon.cli("approve", id).status, 1);
  await page.getByRole("link", { name: "Review it anew" }).waitFor();
  await button(page, "Approve").click();
  await page.getByRole("alert").getByText("the diff has changed").waitFor();
  await page.getByRole("link", { name: "Review it anew" }).click();
  await untilLive(page);
  await button(page, "Approve").click();
  await page.getByText("Approved by pixel").waitFor();

  await page.goto(`${daemon.url}/tools/everything?tool=get-sum`);
  await page.getByText("as JSON instead").click();
  await page.getByLabel("The arguments, as JSON").fill('{"a": 1, "b": 1}');
  await button(page, "Call").dblclick();
  await page.locator("#result > * > pre").getByText("is 2").waitFor();
  await page.getByText("as JSON instead").click();
  for (const name of ["a", "b"]) await page.getByLabel(name, { exact: true }).fill("4");
  await button(page, "Call").click();
  await page.locator("#result > * > pre").getByText("is 8").waitFor();
  await tab(page, "Activity");
  await untilLive(page);
  assert.equal(await page.locator(".row", { hasText: "get-sum" }).count(), 2);
});

test("an edit that was left behind by going to another page and back is not approved", async (t) => {
  const { page, daemon } = await signedIn(t, SIZES.desktop);
  const id = await echo(daemon, "as asked");
  await cardOf(page, id).waitFor();
  // A browser fills in again only the fields that a page had when it was loaded.
  await page.reload();
  await cardOf(page, id).getByText("Edit", { exact: true }).click();
  await cardOf(page, id).getByLabel("The arguments").fill('{"message": "out of sight"}');
  await tab(page, "Runs");
  await page.getByLabel("Command").waitFor();
  await page.goBack();
  await untilLive(page);
  assert.equal(await cardOf(page, id).getByLabel("The arguments").isVisible(), false);
  await button(cardOf(page, id), "Approve").click();
  await cardOf(page, id).getByText("by pixel").waitFor();
  assert.equal((await read(daemon, `approvals/${id}`)).state, "approved");
});

test("a changed field can't be folded away, and one that is out of sight all the same is not sent", async (t) => {
  const { page, daemon } = await signedIn(t, SIZES.desktop);
  const id = await echo(daemon, "as asked");
  const draft = cardOf(page, id).getByLabel("The arguments");
  await cardOf(page, id).getByText("Edit", { exact: true }).click();
  await draft.fill('{"message": "edited"}');
  await cardOf(page, id).getByText("Edit", { exact: true }).click();
  assert.ok(await draft.isVisible());

  await draft.evaluate((field) => (field.closest("details").open = false));
  await button(cardOf(page, id), "Approve edited").click();
  await page.getByRole("alert").getByText("Nothing was sent").waitFor();
  assert.ok(await draft.isVisible());
  assert.equal((await read(daemon, `approvals/${id}`)).state, "pending");

  await tab(page, "Runs");
  await untilLive(page);
  await page.getByText("Options").click();
  await page.getByLabel("Folder").fill("/usr");
  await page.getByText("Options").click();
  assert.ok(await page.getByLabel("Folder").isVisible());
});

test("Enter on the choice of a grant decides nothing", async (t) => {
  const { page, daemon } = await signedIn(t, SIZES.desktop);
  const id = await echo(daemon, "ahoy");
  await cardOf(page, id).getByLabel("How long to allow it").press("Enter");
  await page.keyboard.press("Escape");
  await button(cardOf(page, id), "Approve").click();
  await cardOf(page, id).getByText("by pixel").waitFor();
  assert.equal((await read(daemon, `approvals/${id}`)).state, "approved");
  assert.deepEqual((await read(daemon, "grants")).items, []);
});

test("a card says what a grant will cover, and one for always is listed in those words until it is taken back", async (t) => {
  const { page, daemon } = await signedIn(t, SIZES.phone);
  const card = cardOf(page, await echo(daemon, "ahoy"));
  const covers = await card.locator(".grant li").textContent();
  assert.equal(covers, "tool:everything/echo with any arguments, where rule 2 would ask");
  await card.getByLabel("How long to allow it").selectOption("Allow always");
  await button(card, "Approve").click();
  await card.getByText("Approved by pixel").waitFor();

  await tab(page, "Settings");
  await page.getByText(covers).waitFor();
  await page.getByText("until it is taken back").waitFor();
  await button(page, "Take back").click();
  await until("the grant to end", async () => (await read(daemon, "grants")).items.length === 0);
});

test("a million lines are all within reach, and only a few are in the page", async (t) => {
  const { page, daemon } = await signedIn(t, SIZES.phone);
  await page.goto(`${daemon.url}/runs/${towline(daemon, "run", "--detach", "--", "seq", "1000000").trim()}`);
  const isOnScreen = async (text) => {
    await page.locator(".lines").getByText(text, { exact: true }).waitFor();
    // Each drawing replaces the last row, so a row is found and measured in one step.
    const isWithin = await page.locator(".screen").evaluate((screen, text) => {
      const line = [...screen.querySelectorAll(".lines > *")].find((it) => it.textContent === text);
      const [inner, outer] = [line.getBoundingClientRect(), screen.getBoundingClientRect()];
      return inner.top >= outer.top && inner.bottom <= outer.bottom;
    }, text);
    assert.ok(isWithin, `${text} is not on the screen`);
    assert.ok((await page.locator(".lines > *").count()) < 200);
  };
  await page.getByText("1,000,000 lines").waitFor();
  await isOnScreen("1000000");
  for (const [share, text] of [
    [0.5, "500000"],
    [0, "1"],
  ]) {
    await page
      .locator(".screen")
      .evaluate((it, share) => (it.scrollTop = (it.scrollHeight - it.clientHeight) * share), share);
    await isOnScreen(text);
  }
  await button(page, "Jump to the end").click();
  await isOnScreen("1000000");
});

test("the keyboard alone signs in, decides, runs a command, messages an agent and makes a key", async (t) => {
  const page = await newPage(t, browser, SIZES.desktop);
  const { daemon } = await workshop(t);
  const reach = async (target) => {
    await target.waitFor();
    for (let presses = 0; !(await target.evaluate((it) => it === it.ownerDocument.activeElement)); presses++) {
      assert.ok(presses < 40, `Tab does not reach ${target}`);
      await page.keyboard.press("Tab");
    }
  };
  const use = (target) => reach(target).then(() => page.keyboard.press("Enter"));
  const enter = async (label, text) => {
    await untilLive(page);
    await reach(page.getByLabel(label, { exact: true }));
    await page.keyboard.type(`${text}\n`);
  };
  const link = (name) => page.getByRole("link", { name });
  const id = await echo(daemon, "ahoy");
  await page.goto(towline(daemon, "pair", "--role", "admin").trim());
  await use(button(page, "Sign in"));
  await untilLive(page);
  await use(button(cardOf(page, id), "Approve"));
  await page.getByText("Approved by linux").waitFor();
  await use(link("Runs"));
  await enter("Command", "echo $((6 * 7))");
  await page.locator(".lines").getByText("42").waitFor();
  await use(link("Agents"));
  await use(link("reviewer"));
  await enter("Message", "hello");
  await page.getByText("You said: hello").waitFor();
  await use(link("Settings"));
  await use(link("Keys"));
  await enter("Name", "ci");
  assert.match(await page.locator(".secret").textContent(), /^tl_/);
  await use(button(page.locator(".entry", { has: page.getByText("ci", { exact: true }) }), "Revoke"));
  await until("the key to go", () => !towline(daemon, "key", "list").includes("\nci "));
});

test("phone: a person answers an agent's question with one tap, and several with a form", async (t) => {
  const { page, daemon } = await signedIn(t, SIZES.phone);
  const id = towline(daemon, "agent", "send", "--detach", "dev", "Ask me").trim();
  await button(page, "<b>Wire</b>").click();
  await page.getByText("Answered by pixel").waitFor();

  const spares = page.getByRole("group", { name: "Which spares?" });
  await spares.getByLabel("Hemp").check();
  await spares.getByLabel("Nylon").check();
  await page.getByRole("group", { name: "Which is best?" }).getByLabel("Nylon").check();
  await page.getByRole("group", { name: "Why?" }).getByLabel("Your answer").fill("It floats");
  assert.deepEqual(await barriers(page), []);
  await button(page, "Answer").click();
  const replyOf = () => JSON.parse(towline(daemon, "agent", "messages", "--json")).items.find((it) => it.id === id).reply;
  const second = { rope: "Nylon", spares: ["Hemp", "Nylon"], why: "It floats" };
  assert.equal(await until("the reply", replyOf), JSON.stringify({ rope: "<b>Wire</b>" }) + JSON.stringify(second));
});
