// Every page of the console, in both sizes and themes. With TOWLINE_SCREENSHOTS set to a folder, each is saved there.

import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { after, test } from "node:test";

import { towline } from "./support/approvals.js";
import { barriers, launch, newPage, pair, SIZES, untilLive } from "./support/browser.js";
import { Daemon } from "./support/daemon.js";
import { until } from "./support/wait.js";
import { ALLOWLIST, hold, workshop } from "./support/workshop.js";

const browser = await launch();
after(() => browser.close());

const PLAN = `# PRP-014: Checkout totals

> Show the right total at checkout, with **discounts** and tax.

## design
- [x] agree on the order of discount and tax
- [x] list the rounding cases

## build
- [x] move the sum into cart.js
- [ ] round per line [no]
- [ ] ship it

## progress
[dp] The sum is in cart.js | developer | 2026-03-02 09:10
[tr] 1 of 42 tests fails | ci | 2026-03-02 09:30
`;
const COLOURS = String.raw`for n in 1 2 3 4 5 6; do printf "\033[32m✓\033[0m cart adds item $n \033[2m(4 ms)\033[0m\n"; done
printf '\033[1;31m✗ total applies the discount first\033[0m\n  expected \033[32m10.80\033[0m, got \033[31m11.00\033[0m\n'; sleep 100`;

const pending = (daemon, count) =>
  until("approvals", () => JSON.parse(towline(daemon, "approvals", "--json")).items.length === count);
const run = (daemon, command) => towline(daemon, "run", "--detach", "--", command).trim();

/** Looks at the page in both themes. */
async function inspect(page, name) {
  for (const colorScheme of ["light", "dark"]) {
    await page.emulateMedia({ colorScheme });
    const folder = process.env.TOWLINE_SCREENSHOTS;
    if (folder) await page.screenshot({ path: join(folder, `${name}-${colorScheme}.png`), caret: "initial" });
    assert.deepEqual(await barriers(page), [], `${name}, ${colorScheme}`);
  }
  const width = await page.locator("html").evaluate((root) => root.scrollWidth);
  assert.ok(width <= page.viewportSize().width, `${name} is wider than the screen`);
}

async function visit(page, daemon, path) {
  await page.goto(daemon.url + path);
  await untilLive(page);
}

for (const [size, options] of Object.entries(SIZES)) {
  test(`${size}: no page has a serious barrier, or is wider than the screen`, async (t) => {
    const page = await newPage(t, browser, options);
    const { daemon, plans } = await workshop(t);
    await page.goto(daemon.url);
    await inspect(page, `${size}-signed-out`);
    await page.goto(towline(daemon, "pair").trim());
    await inspect(page, `${size}-pair`);
    await pair(page, daemon, size, "--role", "admin");

    towline(
      daemon,
      "approve",
      await hold(daemon, "everything", "echo", { message: "Deploy starts at noon." }),
      "--for",
      "1h",
    );
    run(daemon, "git push origin release");
    towline(
      daemon,
      "reject",
      JSON.parse(towline(daemon, "approvals", "--json")).items[0].id,
      "-m",
      "Wait for the review.",
    );
    towline(daemon, "agent", "send", "--detach", "dev", "Fix the failing cart test");
    await pending(daemon, 1);
    towline(daemon, "agent", "send", "--detach", "dev", "Then update the changelog");
    run(daemon, "git push --force-with-lease origin main");
    const proposal = await hold(daemon, "supervise", "pipelock-block", {
      allowlist: `${ALLOWLIST}cdn.example.net\n`,
      justification: "The build downloads its fonts from this host.",
    });
    daemon.cli("run", "--", "ls /nowhere");
    const colours = run(daemon, COLOURS);
    for (const tool of ["get-sum", "get-tiny-image", "no-such-tool"])
      daemon.cli("call", "everything", tool, '{"a": 2, "b": 3}');
    daemon.cli("tools", "warehouse");
    writeFileSync(join(plans, "search.md"), "# PRP-015: Search by colour\n\n- [x] index it\n- [ ] filter by it\n");
    writeFileSync(join(plans, "totals.md"), PLAN);
    await until("the plans", () => towline(daemon, "prp", "list").includes("PRP-014"));

    const pages = {
      inbox: "/",
      request: `/approvals/${proposal}`,
      history: "/approvals",
      activity: "/activity",
      search: "/activity?outcome=failed&since=12h",
      runs: "/runs",
      run: `/runs/${colours}`,
      agents: "/agents",
      agent: "/agents/dev",
      queue: "/agents/dev?status",
      tools: "/tools",
      server: "/tools/everything",
      tool: "/tools/everything?tool=get-annotated-message",
      plans: "/plans",
      plan: "/plans/plan?path=totals.md",
      settings: "/settings",
      devices: "/settings/devices",
      keys: "/settings/keys",
      audit: "/settings/audit",
    };
    for (const [name, path] of Object.entries(pages)) {
      await visit(page, daemon, path);
      if (name === "search") await page.locator("#records summary").last().click();
      if (name === "run") await page.getByText("8 lines").waitFor();
      if (name === "tool") {
        await page.getByLabel("messageType").selectOption("success");
        await page.getByRole("button", { name: "Call" }).click();
        await page.getByRole("heading", { name: "Result" }).waitFor();
      }
      await inspect(page, `${size}-${name}`);
    }
    await page.goto(`${daemon.url}/runs/nothing`);
    await inspect(page, `${size}-missing`);
  });

  test(`${size}: an empty page says what to do next`, async (t) => {
    const page = await newPage(t, browser, options);
    const daemon = await Daemon.forTest(t, {});
    await pair(page, daemon);
    const advice = {
      "": "[[rules]]",
      activity: "towline run",
      runs: "towline run",
      agents: "[agents.dev]",
      tools: "towline import",
      plans: "[prps]",
    };
    for (const [path, text] of Object.entries(advice)) {
      await visit(page, daemon, `/${path}`);
      await page.locator(".empty").getByText(text).waitFor();
      await inspect(page, `${size}-empty-${path || "inbox"}`);
    }
  });
}

test("markup, script links and steering characters stay text, wherever they come from", async (t) => {
  const page = await newPage(t, browser, SIZES.phone);
  const { daemon, plans } = await workshop(t);
  const MARKUP = `</textarea></pre><img src=x onerror=alert(1)><script>alert(2)</script> [go](javascript:alert(3)) \u202e${"w".repeat(200)}`;
  await pair(page, daemon, "--role", "admin");
  const id = await hold(daemon, "everything", "echo", { message: MARKUP, [MARKUP]: [MARKUP] });
  towline(daemon, "agent", "send", "dev", MARKUP);
  const printing = run(daemon, `echo '${MARKUP}'`);
  writeFileSync(join(plans, "a.md"), `# PRP-001: ${MARKUP}\n\n> ${MARKUP}\n\n[tr] ${MARKUP}\n`);
  await until("the plan", () => towline(daemon, "prp", "list").includes("PRP-001"));
  const places = {
    "/": ".members",
    [`/approvals/${id}`]: ".members",
    "/approvals": ".rows",
    "/runs": ".rows",
    [`/runs/${printing}`]: ".lines",
    "/agents/dev": ".prose",
    "/plans": ".tile",
    "/plans/plan?path=a.md": ".prose",
    "/tools/everything?tool=echo": "#result",
  };
  for (const [path, place] of Object.entries(places)) {
    await visit(page, daemon, path);
    if (place === "#result") {
      await page.getByLabel("message").fill(MARKUP);
      await page.getByRole("button", { name: "Call" }).click();
    }
    await page
      .locator(place)
      .filter({ hasText: /<img src=x.*javascript:alert.*\\u\{202e\}/s })
      .waitFor();
    assert.equal(await page.locator("#main").locator("img, script, [href^=javascript]").count(), 0, path);
    assert.equal(await page.locator("html").evaluate((root) => root.scrollWidth), 390, path);
  }
});

test("invisible characters in a command are spelled out on its card, in the terminal and in its output", async (t) => {
  const page = await newPage(t, browser, SIZES.desktop);
  const { daemon } = await workshop(t);
  await pair(page, daemon);
  const spelled = "a\\u{200d}b\\u{3164}c\\u{fe0f}d\\u{e0100}";
  const id = run(daemon, "echo push a\u200db\u3164c\ufe0fd\u{e0100}");
  assert.equal(await page.locator("pre.command").textContent(), `echo push ${spelled}`);
  assert.ok(towline(daemon, "approvals").includes(spelled));
  await page.getByRole("button", { name: "Approve" }).click();
  await page.getByText("Approved by").waitFor();
  await visit(page, daemon, `/runs/${id}`);
  await page.locator(".lines").getByText(spelled).waitFor();

  towline(daemon, "agent", "send", "dev", "⚠\ufe0f and `⚠\ufe0f`");
  await visit(page, daemon, "/agents/dev");
  await page.locator(".prose").getByText("You said: ⚠\ufe0f and ⚠\\u{fe0f}").waitFor();
});

test("the inbox's first load is under 100 KB however much waits, and it can be installed", async (t) => {
  const page = await newPage(t, browser, SIZES.phone);
  const { daemon } = await workshop(t);
  const noise = (bytes) => Buffer.from(crypto.getRandomValues(new Uint8Array(bytes))).toString("base64");
  await Promise.all(
    Array.from({ length: 30 }, (_, n) => hold(daemon, "everything", "echo", { message: noise(n % 5 ? 5000 : 60_000) })),
  );
  await pair(page, daemon);
  const tools = await page.context().newCDPSession(page);
  let bytes = 0;
  await tools.send("Network.enable");
  await tools.send("Network.setCacheDisabled", { cacheDisabled: true });
  tools.on("Network.loadingFinished", ({ encodedDataLength }) => (bytes += encodedDataLength));
  await visit(page, daemon, "/");
  await page.getByRole("link", { name: "Review all" }).first().waitFor();
  const { errors, manifest } = await tools.send("Page.getAppManifest");
  assert.deepEqual([errors, manifest.display, manifest.icons.length], [[], "kStandalone", 2]);
  t.diagnostic(`${bytes} bytes`);
  assert.ok(bytes > 10_000 && bytes < 100_000, `${bytes} bytes`);
});
