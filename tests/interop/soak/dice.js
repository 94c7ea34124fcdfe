// Choices that depend only on a seed and on whose they are.

import { hash } from "node:crypto";

export class Dice {
  #name;
  #thrown = 0;

  /** @param {string} name */
  constructor(name) {
    this.#name = name;
  }

  /** @param {number} limit */
  below(limit) {
    return hash("sha256", `${this.#name} ${this.#thrown++}`, "buffer").readUInt32BE() % limit;
  }

  /**
   * @template T
   * @param {readonly T[]} choices
   */
  pick(choices) {
    return choices[this.below(choices.length)];
  }

  /**
   * @template T
   * @param {readonly T[]} cards
   */
  shuffle(cards) {
    const left = [...cards];
    return cards.flatMap(() => left.splice(this.below(left.length), 1));
  }
}
