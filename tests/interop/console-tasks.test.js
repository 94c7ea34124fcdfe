// A task in the console, on a phone, from its start to its merge. With TOWLINE_SCREENSHOTS set to a folder, pages are saved there.

import assert from "node:assert/strict";
import { join } from "node:path";
import { after, test } from "node:test";

import { AgentRig, writeFiles } from "./support/agent-rig.js";
import { barriers, launch, newPage, pair, SIZES, untilLive } from "./support/browser.js";
import { scripted } from "./support/model/index.js";
import { CLAUDE } from "./support/real-agents.js";
import { git, makeRepository } from "./support/repository.js";

/** An agent starts, and does much of its own start only in its first turn. */
const WORK_MS = 100_000;

const browser = await launch();
after(() => browser.close());

const button = (page, name) => page.getByRole("button", { name, exact: true });
const link = (page, name) => page.getByRole("link", { name, exact: true });

async function inspect(page, name) {
  await untilLive(page);
  for (const colorScheme of ["dark", "light"]) {
    await page.emulateMedia({ colorScheme });
    const folder = process.env.TOWLINE_SCREENSHOTS;
    if (folder) await page.screenshot({ path: join(folder, `task-${name}-${colorScheme}.png`) });
    assert.deepEqual(await barriers(page), [], `${name}, ${colorScheme}`);
  }
  assert.equal(await page.locator("html").evaluate((root) => root.scrollWidth), page.viewportSize().width);
}

test("a phone starts a task, answers it, steers it, reads its diff file by file, and merges what it has read", async (t) => {
  const page = await newPage(t, browser, SIZES.phone);
  const rig = new AgentRig(CLAUDE);
  t.after(async () => {
    for (const { id } of rig.list("task", "list")) rig.daemon.cli("task", "discard", id);
    await rig.dispose();
  });
  const sumTest = 'assert.equal(require("./sum.js").sum(2, 3), 5);\nconsole.log("1 test passed");\n';
  makeRepository(rig.cwd, {
    "sum.js": "exports.sum = (a, b) => a - b;\n",
    "sum.test.js": `const assert = require("node:assert");\n${sumTest}`,
  });
  await rig.startDaemon({ rest: `[repos.sums]\npath = "${rig.cwd}"\ncheck = "node sum.test.js"` });
  await pair(page, rig.daemon, "pixel", "--role", "operator");

  await page.goto(`${rig.daemon.url}/agents`);
  await link(page, "New task").click();
  const edits = "sed -i 's/a - b/a + b/' sum.js; echo '// <b>adds</b>' >> sum.test.js";
  await page.getByLabel("What to do").fill(`Make sum add\n${scripted(CLAUDE.shell(edits))}`);
  await page.getByLabel("Files or images").setInputFiles({ name: "a note.txt", mimeType: "text/plain", buffer: Buffer.from("bowline") });
  await inspect(page, "new");
  await button(page, "Start").click();

  await link(page, "Open the inbox").click({ timeout: WORK_MS });
  await inspect(page, "inbox");
  await button(page, "Approve").click();
  await page.getByText("For the task").getByRole("link").click();
  await page.getByText("Its check has passed. 2 files").waitFor({ timeout: WORK_MS });
  assert.match(rig.shown, /bowline/);
  await page.getByText("a note.txt").waitFor();

  await page.getByLabel("Message").fill("Mind the cleat");
  await button(page, "Send").click();
  await page.locator(".turn").nth(1).waitFor({ timeout: WORK_MS });
  await page.getByText("Its check has passed.").waitFor({ timeout: WORK_MS });
  await inspect(page, "ready");
  await link(page, "Status and queue").click();
  await inspect(page, "status");

  await link(page, "Review").click();
  await page.getByText("Towline saw this pass on exactly these files").waitFor();
  await page.getByText("The end of its latest output").click();
  await page.getByText("1 test passed", { exact: true }).waitFor();
  await page.getByText("1 test file changed").waitFor();
  await inspect(page, "review");
  await page.locator("#files a").first().click();
  await page.getByText("+// <b>adds</b>").waitFor();
  await link(page, "Next").click();
  await page.getByText("+exports.sum = (a, b) => a + b;").waitFor();
  await inspect(page, "file");

  const [task] = rig.list("task", "list");
  writeFiles(task.folder, { "unread.js": "slipped in\n" });
  await link(page, "Done").click();
  await page.getByText("Its files have changed since this review began").waitFor();
  await page.getByText("Its check has passed. 3 files").waitFor();
  assert.equal(await button(page, "Merge").count(), 0);
  await link(page, "Review them anew").click();
  await untilLive(page);
  await button(page, "Merge").click();
  await page.getByText("It is merged into main").waitFor();
  assert.equal(git(rig.cwd, "rev-parse", "main^{tree}"), rig.list("task", "list")[0].tree);
  assert.equal(rig.read("unread.js"), "slipped in\n");

  await link(page, "Back to the agents").click();
  await link(page, "All tasks").click();
  await page.locator(".rows").getByText("merged").waitFor();
  await inspect(page, "list");
});
