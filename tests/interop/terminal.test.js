// How the console reads a command's output.

import assert from "node:assert/strict";
import { test } from "node:test";

import { Terminal } from "../../crates/server/src/console/assets/terminal.js";

function written(chunks, limit = Infinity) {
  const terminal = new Terminal(limit);
  for (const chunk of chunks) terminal.write(chunk);
  return terminal;
}

const pieces = (terminal) => Array.from({ length: terminal.length }, (_, index) => terminal.line(index));
const texts = (terminal) => pieces(terminal).map((line) => line.map(([text]) => text).join(""));

test("colours last across lines, a carriage return starts again, and other sequences are dropped", () => {
  const terminal = written(["\x1b[1;38;5;196ma\n10%\r100%\r\n\x1b[0m\x1b]8;;https://x\x07b\x1b[2J\0\u202e"]);
  assert.deepEqual(texts(terminal), ["a", "100%", "b\\u{0}\\u{202e}"]);
  assert.deepEqual([terminal.line(1)[0][1], terminal.line(2)[0][1]], [{ bold: true, color: "rgb(255,0,0)" }, {}]);
});

test("an invisible character is spelled out, unless it shapes an emoji", () => {
  const emoji = "✔\ufe0f\t👩\u200d💻";
  assert.deepEqual(texts(written([`a\u200db\u3164c\ufe0f\u{e0100}\n${emoji}`])), [
    "a\\u{200d}b\\u{3164}c\\u{fe0f}\\u{e0100}",
    emoji,
  ]);
});

test("a long line is broken, a progress bar is not, and the oldest lines make way at the limit", () => {
  assert.equal(
    texts(written(["a🦀".repeat(5000)]))
      .filter((line) => line.isWellFormed())
      .join(""),
    "a🦀".repeat(5000),
  );
  assert.deepEqual(texts(written(Array.from({ length: 5000 }, (_, n) => `\r${n}`))), ["4999"]);
  const terminal = written(
    Array.from({ length: 1000 }, (_, n) => `${n}\n`),
    4000,
  );
  assert.ok(terminal.length < 125);
  assert.deepEqual([texts(terminal)[0], terminal.dropped + terminal.length], [String(terminal.dropped), 1000]);
});

test("what is shown does not depend on where chunks end, and holds no escape", () => {
  const parts = ["\x1b", "[", "]", "31", ";", "38", "5", "m", "\x07", "\r", "\n", "a", "\x1b[32m", "x".repeat(700)];
  let seed = 1;
  const below = (limit) => (seed = (seed * 48_271) % 2_147_483_647) % limit;
  for (let round = 0; round < 500; round++) {
    const chunks = Array.from({ length: below(30) }, () => parts[below(parts.length)]);
    const whole = written([chunks.join("")]);
    assert.deepEqual(pieces(written(chunks)), pieces(whole), JSON.stringify(chunks));
    assert.ok(!texts(whole).join("").includes("\x1b"));
  }
});
