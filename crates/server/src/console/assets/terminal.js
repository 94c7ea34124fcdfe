// A command's output as lines, and a line as coloured pieces. It knows no DOM.
//
// Colours, bold, faint, italic and underline are kept. A carriage return starts its line again, and every other escape
// sequence is dropped.

/* eslint-disable no-control-regex -- control characters are what this file reads */

/** A longer line is broken. */
const WIDTH = 2000;
const ESCAPE = /\x1b(?:\[([0-?]*)[ -/]*([@-~]|$)|\][^\x07\x1b]*(?:\x07|\x1b\\)?|[ -/]*[0-~]?)/g;
/**
 * What hides in a text or steers it, by the Unicode properties that the daemon's misleading.rs uses. Output is only
 * read, so the first group spares a tab, and a character that shapes the emoji or the letter before it.
 */
const MISLEADING =
  /(\t|(?<=\p{Emoji})[\ufe0e\ufe0f]|(?<=\ufe0f|[^\p{ASCII}\p{Cf}\p{DI}])[\u200c\u200d])|[\p{Cc}\p{Cf}\p{Zl}\p{Zp}\p{DI}]/gu;
const PALETTE = `#7d7a8c #ff7b86 #5fd896 #f0c862 #7fb0ff #d89bff #5fd4de #d9d6e6
  #9894a8 #ff9ea6 #8cebb6 #ffe08f #a5c8ff #e6bcff #93e9f0 #ffffff`.split(/\s+/);

/** @typedef {{color?: string, background?: string, bold?: boolean, faint?: boolean, italic?: boolean, underline?: boolean}} Style */

/** @param {number} index One of the 256. */
function indexed(index) {
  if (index < 16) return PALETTE[index];
  if (index >= 232) return `rgb(${Array(3).fill(index * 10 - 2312)})`;
  const levels = [36, 6, 1].map((place) => Math.floor((index - 16) / place) % 6);
  return `rgb(${levels.map((level) => level && 55 + level * 40)})`;
}

/**
 * @param {Style} before
 * @param {string} parameters Of a sequence that ends in `m`.
 * @returns {Style}
 */
function restyle(before, parameters) {
  let style = { ...before };
  const codes = parameters.replaceAll("::", ":").split(/[;:]/).map(Number);
  for (let code; (code = codes.shift()) !== undefined;) {
    const layer = (code >= 40 && code < 50) || code >= 100 ? "background" : "color";
    if (code === 0) style = {};
    else if (code === 1) style.bold = true;
    else if (code === 2) style.faint = true;
    else if (code === 22) style.bold = style.faint = false;
    else if (code === 3 || code === 23) style.italic = code === 3;
    else if (code === 4 || code === 24) style.underline = code === 4;
    else if (code === 38 || code === 48)
      style[layer] = codes.shift() === 5 ? indexed(codes.shift() ?? 0) : `rgb(${codes.splice(0, 3)})`;
    else if (code === 39 || code === 49) delete style[layer];
    else if (code >= 30 && code < 48) style[layer] = indexed(code % 10);
    else if (code >= 90 && code < 108 && code % 10 < 8) style[layer] = indexed(8 + (code % 10));
  }
  return style;
}

/** @param {string} text */
function visible(text) {
  return text
    .replaceAll("\x07", "")
    .replace(MISLEADING, (found, spared) => spared ?? `\\u{${found.codePointAt(0)?.toString(16)}}`);
}

export class Terminal {
  /** @type {string[]} The last is not complete. */
  #lines = [""];
  /** @type {Style[]} What holds at the start of each. */
  #styles = [{}];
  /** How many lines have been dropped from the start, and how many characters the rest have. */
  dropped = 0;
  #size = 0;
  #limit;

  /** @param {number} limit The most characters to hold, with each line counted as 32 more. */
  constructor(limit) {
    this.#limit = limit;
  }

  get length() {
    return this.#lines.length - (this.#lines.at(-1) ? 0 : 1);
  }

  /** @param {string} text */
  write(text) {
    const lines = (this.#lines.pop() + text).split("\n");
    for (let index = 0; index < lines.length; index++) {
      let line = lines[index] ?? "";
      while (line.length > WIDTH) {
        // What has been overwritten goes first. Neither an escape sequence nor a character is cut in two.
        const start = line.lastIndexOf("\r", WIDTH - 1);
        const escape = line.lastIndexOf("\x1b", WIDTH - 1);
        const isPair = /[\ud800-\udbff]/.test(line.charAt(WIDTH - 1));
        const end = start > 0 ? start : escape > WIDTH - 40 ? escape : WIDTH - Number(isPair);
        if (start > 0) this.#styles.push(this.#after(line.slice(0, end), this.#styles.pop() ?? {}));
        else this.#complete(line.slice(0, end));
        line = line.slice(end);
      }
      if (index < lines.length - 1) this.#complete(line);
      else this.#lines.push(line);
    }
    if (this.#size > this.#limit) this.#drop();
  }

  /** @param {string} line */
  #complete(line) {
    this.#lines.push(line);
    this.#styles.push(this.#after(line, this.#styles.at(-1) ?? {}));
    this.#size += line.length + 32;
  }

  /**
   * @param {string} line
   * @param {Style} before
   */
  #after(line, before) {
    if (!line.includes("\x1b")) return before;
    let style = before;
    for (const [, parameters = "", end] of line.matchAll(ESCAPE)) if (end === "m") style = restyle(style, parameters);
    // Most lines end as they began, and then share one object.
    return JSON.stringify(style) === JSON.stringify(before) ? before : style;
  }

  #drop() {
    let count = 0;
    while (this.#size > this.#limit * 0.75) this.#size -= (this.#lines[count++]?.length ?? 0) + 32;
    this.#lines.splice(0, count);
    this.#styles.splice(0, count);
    this.dropped += count;
  }

  /**
   * @param {number} index
   * @returns {[string, Style][]}
   */
  line(index) {
    const line = this.#lines[index] ?? "";
    /** @type {[string, Style][]} */
    let pieces = [];
    let style = this.#styles[index] ?? {};
    let isReturned = false;
    /** @param {string} text */
    const add = (text) => {
      text.split("\r").forEach((piece, place) => {
        isReturned ||= place > 0;
        if (!piece) return;
        if (isReturned) pieces = [];
        isReturned = false;
        pieces.push([visible(piece), style]);
      });
    };
    let copied = 0;
    for (const match of line.matchAll(ESCAPE)) {
      add(line.slice(copied, match.index));
      copied = match.index + match[0].length;
      if (match[2] === "m") style = restyle(style, match[1] ?? "");
    }
    add(line.slice(copied));
    return pieces;
  }
}
