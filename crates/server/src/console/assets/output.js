// Shows a run's output as it comes. Only the lines near the screen are in the DOM, so their number doesn't matter.

import { part, pause, Refusal, request, values } from "./network.js";
import { Terminal } from "./terminal.js";

/** A line's height, as in pages.css. */
const ROW = 18;
/** Lines beyond each edge of the screen. */
const MARGIN = 40;
/** Browsers lay out nothing much higher. Beyond it, a pixel of scrolling stands for several. */
const HIGHEST = 15_000_000;
const CHARACTERS = 160_000_000;

/** @param {ReturnType<Terminal["line"]>} pieces */
function row(pieces) {
  const line = document.createElement("div");
  for (const [text, { color = "", background = "", ...marks }] of pieces) {
    const piece = line.appendChild(document.createElement("span"));
    piece.textContent = text;
    Object.assign(piece.style, { color: color || (background && "#12101a"), background });
    for (const [mark, holds] of Object.entries(marks)) piece.classList.toggle(mark, holds);
  }
  return line;
}

class Screen {
  terminal = new Terminal(CHARACTERS);
  /** What is said beside the number of lines. */
  remark = "";
  #screen;
  #extent;
  #lines;
  #tally;
  #jump;
  #follows = true;
  #isDue = false;
  #scale = 1;
  #dropped = 0;
  /** Where the last drawing left the scroll bar, to tell a person's scrolling from its own. */
  #scrolled = 0;
  /** @type {Map<number, HTMLElement>} The complete lines that are shown, by their number in the whole output. */
  #rows = new Map();

  /** @param {HTMLElement} root */
  constructor(root) {
    this.#screen = part(".screen", root);
    this.#extent = part(".extent", root);
    this.#lines = part(".lines", root);
    this.#tally = part(".tally", root);
    this.#jump = part("button", root);
    this.#screen.addEventListener("scroll", () => this.draw(), { passive: true });
    this.#jump.addEventListener("click", () => {
      this.#follows = true;
      this.#screen.focus();
      this.draw();
    });
    new ResizeObserver(() => this.draw()).observe(this.#screen);
  }

  draw() {
    if (this.#isDue) return;
    this.#isDue = true;
    requestAnimationFrame(() => {
      this.#isDue = false;
      this.#show(this.#place());
    });
  }

  /** Sizes the scroll bar, and returns how many pixels of lines lie above the screen. */
  #place() {
    const [screen, { length, dropped }] = [this.#screen, this.terminal];
    const { scrollTop, scrollHeight, clientHeight } = screen;
    if (scrollHeight - scrollTop - clientHeight < 4) this.#follows = true;
    else if (scrollTop < this.#scrolled - 1) this.#follows = false;
    const hidden = Math.max(0, length * ROW - clientHeight);
    const above = this.#follows ? hidden : Math.max(0, scrollTop * this.#scale - (dropped - this.#dropped) * ROW);
    const scale = Math.ceil(hidden / HIGHEST) || 1;
    this.#extent.style.height = `${hidden / scale + clientHeight}px`;
    if (this.#follows || scale !== this.#scale || dropped !== this.#dropped) screen.scrollTop = above / scale;
    [this.#scale, this.#dropped, this.#scrolled] = [scale, dropped, screen.scrollTop];
    return above;
  }

  /** @param {number} above */
  #show(above) {
    const { length, dropped } = this.terminal;
    const first = Math.max(0, Math.floor(above / ROW) - MARGIN);
    const end = Math.min(length, Math.ceil((above + this.#screen.clientHeight) / ROW) + MARGIN);
    // A row that stays is not touched, which keeps a selection.
    const rows = new Map();
    for (let index = first; index < end; index++) {
      rows.set(dropped + index, this.#rows.get(dropped + index) ?? row(this.terminal.line(index)));
    }
    const wanted = new Set(rows.values());
    for (const old of [...this.#lines.children]) if (!wanted.has(old)) old.remove();
    let next = this.#lines.firstChild;
    for (const line of wanted) {
      if (line === next) next = line.nextSibling;
      else this.#lines.insertBefore(line, next);
    }
    rows.delete(dropped + length - 1);
    this.#rows = rows;
    this.#lines.style.top = `${this.#scrolled - above + first * ROW}px`;
    this.#jump.hidden = this.#follows;
    const count = length === 1 ? "1 line" : `${(dropped + length).toLocaleString("en")} lines`;
    const cut = dropped ? `the first ${dropped.toLocaleString("en")} are only in the download` : "";
    this.#tally.textContent = [length ? count : "No output", cut, this.remark].filter(Boolean).join(" · ");
  }
}

/**
 * Reads the output from where it has got to, until the run ends. A hidden page holds no connection.
 * @param {HTMLElement} root
 */
export async function showOutput(root) {
  const screen = new Screen(root);
  let cursor = root.dataset.from;
  let reading = new AbortController();
  document.addEventListener("visibilitychange", () => reading.abort());
  addEventListener("online", () => reading.abort());
  for (;;) {
    reading = new AbortController();
    try {
      if (!document.hidden) {
        const url = `${root.dataset.source}${cursor ? `?cursor=${cursor}` : ""}`;
        const response = await request(url, { signal: reading.signal });
        screen.remark = "";
        screen.draw();
        let rested = performance.now();
        for await (const piece of values(response)) {
          screen.terminal.write(piece.text);
          cursor = piece.cursor;
          screen.draw();
          if (performance.now() - rested < 10) continue;
          await pause(0);
          rested = performance.now();
        }
        return;
      }
    } catch (error) {
      screen.remark = error instanceof Refusal ? error.message : "reconnecting";
      screen.draw();
    }
    await pause(500);
  }
}
