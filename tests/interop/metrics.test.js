// Prometheus's own promtool agrees with the daemon's metrics, and with the rules and the dashboard in deploy/.

import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { cpSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";

import { parse } from "yaml";

import { towline } from "./support/approvals.js";
import { temporaryFolder } from "./support/folders.js";
import { post } from "./support/rest.js";
import { PATIENCE_MS, until } from "./support/wait.js";
import { hold, read, workshop } from "./support/workshop.js";

const PROMETHEUS = join(import.meta.dirname, "../../deploy/prometheus");
const ALERTS = parse(readFileSync(join(PROMETHEUS, "alerts.yml"), "utf8")).groups.flatMap((group) => group.rules);
const DASHBOARD = JSON.parse(readFileSync(join(PROMETHEUS, "../grafana/towline.json"), "utf8"));
const QUERIES = DASHBOARD.panels.flatMap((panel) => panel.targets ?? []);

/** Prometheus adds these itself, when it scrapes. */
const SCRAPED = { metrics: ["up"], labels: ["job", "instance"] };

function promtool(args, input) {
  const { error, status, stdout, stderr } = spawnSync("promtool", args, {
    input,
    encoding: "utf8",
    timeout: PATIENCE_MS,
  });
  assert.ifError(error);
  assert.equal(status, 0, `promtool ${args.join(" ")}:\n${stdout}${stderr}`);
}

async function scrape(daemon, accept = "text/plain") {
  const { url, headers } = daemon.asRunner();
  const response = await fetch(`${url}/metrics`, { headers: { ...headers, accept, connection: "close" } });
  assert.equal(response.status, 200);
  assert.ok(response.headers.get("content-type").startsWith(accept));
  return response.text();
}

const matches = (text, pattern) => Array.from(text.matchAll(pattern), (match) => match[1]);

/** The names of the labels of each metric that has a sample. */
function labelsByMetric(text) {
  const metrics = new Map(SCRAPED.metrics.map((name) => [name, SCRAPED.labels]));
  for (const [, name, labels = ""] of text.matchAll(/^(\w+)(\{.*\})? /gm)) {
    metrics.set(name, [...SCRAPED.labels, ...matches(labels, /(\w+)="/g)]);
  }
  return metrics;
}

/** The metrics and the labels that an expression of PromQL names. */
function namesIn(expression) {
  const bare = expression.replaceAll(/"[^"]*"|\[[^\]]*\]/g, "");
  const lists = /(?:\b(?:by|on) \(|\{)([^)}]*)[)}]/g;
  const words = matches(bare.replaceAll(lists, " "), /\b([a-z_]\w*)\b(?!\()/g);
  return {
    metrics: words.filter((word) => !["and", "or", "unless", "sum", "min"].includes(word)),
    labels: matches(bare, lists).flatMap((list) => matches(list, /(\w+)/g)),
  };
}

/** How many runs, approvals and messages have ended in each state, leaving out the zeros. */
async function ended(daemon) {
  const counts = (await scrape(daemon)).matchAll(
    /^towline_(run|approval|message)_\w+_count\{state="(\w+)"\} ([1-9]\d*)$/gm,
  );
  return Object.fromEntries(Array.from(counts, ([, kind, state, count]) => [`${kind} ${state}`, Number(count)]));
}

test("promtool accepts the scrape config and the alert rules, and their tests pass", (t) => {
  const folder = temporaryFolder(t);
  cpSync(PROMETHEUS, folder, { recursive: true });
  writeFileSync(join(folder, "towline.token"), "token");
  promtool(["check", "config", join(folder, "prometheus.yml")]);
  promtool(["check", "rules", join(folder, "alerts.yml")]);
  promtool(["test", "rules", join(folder, "alerts.test.yml")]);

  const tests = readFileSync(join(folder, "alerts.test.yml"), "utf8");
  for (const { alert, labels, annotations } of ALERTS) {
    assert.ok(labels.severity && annotations.summary && annotations.description, `${alert} does not say what to do`);
    assert.ok(tests.includes(`alertname="${alert}"`), `${alert} has no test`);
  }
});

test("promtool accepts every expression of the dashboard", (t) => {
  assert.ok(QUERIES.length > 0);
  const rules = QUERIES.map(({ expr }, index) => ({
    record: `query:${index}`,
    expr: expr.replaceAll("$__rate_interval", "1m"),
  }));
  const file = join(temporaryFolder(t), "dashboard.yml");
  writeFileSync(file, JSON.stringify({ groups: [{ name: "dashboard", rules }] }));
  promtool(["check", "rules", file]);
});

test("after real work, the metrics pass promtool and have all that the rules and the dashboard name", async (t) => {
  const { daemon } = await workshop(t);
  towline(daemon, "call", "everything", "get-sum", '{"a": 1, "b": 2}');
  await hold(daemon, "everything", "echo", { message: "held" });
  towline(daemon, "run", "true");
  await post(daemon, "messages", { to: "dev", text: "Hello" });
  const { id } = await post(daemon, "prps", { title: "Checkout", goal: "Take payments" });
  await post(daemon, `prps/${id}/progress`, { code: "aa", text: "Which currencies do we take?" });
  await until("the message to end", async () => (await ended(daemon))["message done"]);
  await until("a signal to be routed", async () => /^towline_prp_signals_routed/m.test(await scrape(daemon)));

  promtool(["check", "metrics"], await scrape(daemon));

  // Prometheus asks for OpenMetrics, and older scrapers for the plain text.
  for (const format of ["application/openmetrics-text", "text/plain"]) {
    const real = labelsByMetric(await scrape(daemon, format));
    for (const { expr, legendFormat = "", annotations = {} } of [...ALERTS, ...QUERIES]) {
      const { metrics, labels } = namesIn(expr);
      assert.ok(metrics.length > 0, `no metric was found in ${expr}`);
      for (const metric of metrics) assert.ok(real.has(metric), `${format} lacks ${metric}`);
      const shown = matches(legendFormat + Object.values(annotations), /\{\{(?: \$labels\.)?(\w+)/g);
      for (const label of [...labels, ...shown]) {
        assert.ok(
          metrics.some((metric) => real.get(metric).includes(label)),
          `${metrics} lacks the label ${label}`,
        );
      }
    }
  }
});

test("a run, an approval and a message each count once when they end", async (t) => {
  const { daemon } = await workshop(t);
  const expected = {};
  // Events are counted in order, so a second count of one step shows in the next.
  async function counts(outcome) {
    expected[outcome] = 1;
    await until(`the count of ${outcome}`, async () => (await ended(daemon))[outcome]);
    assert.deepEqual(await ended(daemon), expected);
  }
  assert.deepEqual(await ended(daemon), expected);

  towline(daemon, "run", "true");
  await counts("run completed");

  // An approval is updated again when it is used, and when that use is over.
  const approval = await hold(daemon, "everything", "echo", { message: "yes" });
  towline(daemon, "approve", approval);
  towline(daemon, "call", "everything", "echo", '{"message": "yes"}');
  await until("the approval's use", async () => (await read(daemon, `approvals/${approval}`)).use === "finished");
  await counts("approval approved");

  towline(daemon, "reject", await hold(daemon, "everything", "echo", { message: "no" }));
  await counts("approval rejected");

  await post(daemon, "messages", { to: "dev", text: "Hello" });
  await counts("message done");

  const { id } = await post(daemon, "runs", { command: "sleep 60" });
  towline(daemon, "cancel", id);
  await counts("run cancelled");

  await post(daemon, "runs", { command: "sleep 60", timeout: 0.05 });
  await counts("run failed");
});
