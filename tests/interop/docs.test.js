// Every relative link in the manual leads to a file that exists, and to a heading that the file has.

import assert from "node:assert/strict";
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { test } from "node:test";

const ROOT = join(import.meta.dirname, "../..");

/** The Markdown files to check, as paths from the repository's root. */
function pages() {
  const manual = readdirSync(join(ROOT, "docs"), { recursive: true }).filter((name) => name.endsWith(".md"));
  return ["README.md", "CHANGELOG.md", "ARCHITECTURE.md", ...manual.map((name) => join("docs", name))];
}

/** A page's text without its fenced code blocks, in which nothing is a link or a heading. */
function prose(page) {
  const text = readFileSync(join(ROOT, page), "utf8");
  return text.replace(/^ *(`{3,}).*\n[^]*?^ *\1 *$/gm, "");
}

/** The targets of a page's links and images, except those with a scheme such as `https:`. */
function relativeLinks(page) {
  const text = prose(page).replace(/`[^`\n]*`/g, "");
  const inline = text.matchAll(/\]\(([^)\s]+)[^)]*\)/g);
  const definitions = text.matchAll(/^\[[^\]]+\]: +(\S+)/gm);
  const targets = [...inline, ...definitions].map((match) => match[1]);
  return targets.filter((target) => !/^[a-z][a-z0-9+.-]*:/i.test(target));
}

/** The anchors that GitHub gives a page's headings. A repeated heading gets `-1`, `-2` and so on. */
function anchors(page) {
  const found = new Set();
  for (const [, heading] of prose(page).matchAll(/^#{1,6} +(.+)$/gm)) {
    const words = heading.trim().replace(/\[([^\]]*)\]\([^)]*\)/g, "$1");
    const slug = words.toLowerCase().replace(/[^\p{L}\p{N}_ -]/gu, "").replaceAll(" ", "-");
    let anchor = slug;
    for (let repeat = 1; found.has(anchor); repeat += 1) anchor = `${slug}-${repeat}`;
    found.add(anchor);
  }
  return found;
}

/** Whether a link on `page` leads to an existing file or folder, and to a heading there if it names one. */
function resolves(page, link) {
  const [path, anchor] = link.split("#").map(decodeURIComponent);
  const target = path === "" ? page : join(dirname(page), path);
  if (!existsSync(join(ROOT, target))) return false;
  if (anchor === undefined || !target.endsWith(".md")) return true;
  return anchors(target).has(anchor);
}

test("every relative link and anchor in the docs resolves", () => {
  const broken = [];
  for (const page of pages()) {
    for (const link of relativeLinks(page)) {
      if (!resolves(page, link)) broken.push(`${page}: ${link}`);
    }
  }
  assert.deepEqual(broken, []);
});

test("the manual's index links to every page", () => {
  const index = "docs/README.md";
  const linked = relativeLinks(index).map((link) => join("docs", link));
  const unlisted = pages().filter((page) => page.startsWith("docs/") && page !== index && !linked.includes(page));
  assert.deepEqual(unlisted, []);
});
