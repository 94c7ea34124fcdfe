// examples/trading as it is shipped: an app's three messages, and the replies that it gets.

import assert from "node:assert/strict";
import { join } from "node:path";
import { after, afterEach, before, test } from "node:test";

import { Daemon } from "./support/daemon.js";
import { connectApp } from "./support/typed.js";

const daemon = new Daemon({
  config: join(import.meta.dirname, "../../examples/trading/towline.toml"),
  env: { MARKET_SERVER: join(import.meta.dirname, "fixtures/market.js") },
});
before(() => daemon.start());
afterEach((t) => daemon.explainFailure(t));
after(() => daemon.dispose());

const prompt = "How are chip makers doing?";

const EXCHANGES = [
  {
    promise: "analyze is answered by analysis_result, under its id",
    message: { type: "analyze", prompt, symbols: ["NVDA"], id: 1 },
    reply: { type: "analysis_result", id: 1 },
    tool: "enhanced_market_analysis",
    args: { prompt, symbols: ["NVDA"] },
  },
  {
    promise: "analyze needs no symbols",
    message: { type: "analyze", prompt },
    reply: { type: "analysis_result" },
    tool: "enhanced_market_analysis",
    args: { prompt },
  },
  {
    promise: "get_portfolio is answered by portfolio_data",
    message: { type: "get_portfolio" },
    reply: { type: "portfolio_data" },
    tool: "enhanced_portfolio_analysis",
    args: {},
  },
  {
    promise: "get_market_data is answered by market_data, with its symbol",
    message: { type: "get_market_data", symbol: "AAPL" },
    reply: { type: "market_data", symbol: "AAPL" },
    tool: "enhanced_symbol_analysis",
    args: { symbol: "AAPL", analysis_type: "basic" },
  },
];

for (const { promise, message, reply, tool, args } of EXCHANGES) {
  test(promise, async (t) => {
    const { request } = await connectApp(t, daemon.typed());
    const { data, ...envelope } = await request(message);
    assert.deepEqual(envelope, reply);
    assert.deepEqual(data.content, [{ type: "text", text: tool }]);
    assert.deepEqual(data.structuredContent, args);
  });
}

test("a message that lacks an argument gets one error that names it, and the socket goes on", async (t) => {
  const { request, received } = await connectApp(t, daemon.typed());
  assert.match((await request({ type: "get_market_data", id: 1 })).message, /\bsymbol\b/);
  await request({ type: "get_portfolio", id: 2 });
  assert.deepEqual(
    received.map(({ id, type }) => `${id} ${type}`),
    ["1 error", "2 portfolio_data"],
  );
});
