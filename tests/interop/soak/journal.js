// What was asked for, what Towline acknowledged, and which promises were seen to break on the way.
//
// Each side effect has a unique *mark*. Whatever carries it out appends the mark to the *witness*, a file that Towline
// knows nothing of. The person appends `allow MARK` there just before approving, so the file also shows the order.

import { appendFileSync, readFileSync, writeFileSync } from "node:fs";

export const PROMISES = {
  kept: "every acknowledged thing is there",
  once: "nothing ran twice",
  approved: "nothing ran unapproved",
  routed: "no reply reached the wrong client",
  processes: "no process leaked",
  descriptors: "no descriptor leaked",
  memory: "memory is flat",
  served: "work failed only when a fault hit it",
};

/** @typedef {keyof typeof PROMISES} PromiseName */

/**
 * @param {string} text
 * @returns {string[]}
 */
export const marksIn = (text) => text.match(/[a-z]+-\d+\.mark/g) ?? [];

export class Journal {
  #marks = 0;
  /** @type {Set<string>} Marks that need a person's approval. */
  gated = new Set();
  /** @type {Set<string>} Marks that Towline said were carried out. */
  done = new Set();
  /** @type {Map<string, Record<string, unknown>>} For a path of the API, the members that it must have for good. */
  records = new Map();
  /** @type {Map<string, string>} For the path of a run's stream, the SHA-256 of what its viewer got. */
  outputs = new Map();
  /** @type {Map<string, string>} For an approval's id, its decision. */
  decisions = new Map();
  /** @type {Set<string>} `ID STATE` for each change that the event feed must tell. */
  changes = new Set();
  /** @type {{promise: PromiseName, evidence: string}[]} */
  breaches = [];
  /** @type {Record<"work" | "faults", Record<string, number>>} */
  counts = { work: {}, faults: {} };

  /** @type {Record<string, number>} The longest that a piece of each workload took, in milliseconds. */
  longest = {};

  /** @param {string} witness */
  constructor(witness) {
    this.witness = witness;
    writeFileSync(witness, "");
  }

  /** @param {string} kind */
  mark(kind, { gated = false } = {}) {
    const mark = `${kind}-${++this.#marks}.mark`;
    if (gated) this.gated.add(mark);
    return mark;
  }

  /** @param {string} mark */
  allow(mark) {
    appendFileSync(this.witness, `allow ${mark}\n`);
  }

  /** The witness's lines. */
  testimony() {
    return readFileSync(this.witness, "utf8").split("\n").slice(0, -1);
  }

  /**
   * Notes that the API must show these members of `object` from now on.
   * @param {"runs" | "approvals" | "messages"} collection
   * @param {Record<string, any>} object
   * @param {string[]} members
   */
  acknowledge(collection, object, members) {
    const path = `${collection}/${object.id}`;
    // What was acknowledged first stands.
    const facts = Object.fromEntries(members.map((name) => [name, object[name]]));
    this.records.set(path, { ...facts, ...this.records.get(path) });
    this.changes.add(`${object.id} ${object.state}`);
  }

  /**
   * @param {PromiseName} promise
   * @param {string} evidence
   */
  breach(promise, evidence) {
    this.breaches.push({ promise, evidence });
  }

  /**
   * @param {string} workload
   * @param {number} ms
   */
  took(workload, ms) {
    this.longest[workload] = Math.max(this.longest[workload] ?? 0, Math.round(ms));
  }

  /**
   * @param {string} what
   * @param {"work" | "faults"} [under]
   */
  count(what, under = "work") {
    this.counts[under][what] = (this.counts[under][what] ?? 0) + 1;
  }
}
