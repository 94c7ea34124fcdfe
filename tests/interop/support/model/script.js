// What the mock model is to do travels in the user's message, so the mock keeps no state and one serves every agent.

/** @typedef {{text: string} | {tool: string, input: object}} Step */

/**
 * One part of a conversation, as far as the mock cares: text from the user, or the result of a tool.
 * @typedef {{user: string} | {result: string}} Said
 */

const MARKER = /script:([\w-]+)/g;

/** What the model reports with each answer. `cached` is part of `input`. */
export const USAGE = { input: 1000, cached: 900, output: 3 };

/**
 * The text of a message that has the model take these steps, one for each of its answers.
 * @param {Step[]} steps
 */
export function scripted(...steps) {
  return `script:${Buffer.from(JSON.stringify(steps)).toString("base64url")}`;
}

/**
 * The newest script in the conversation says what to do, and the number of tool results after it picks the step.
 * @param {Said[]} conversation
 * @returns {Step}
 */
export function nextStep(conversation) {
  /** @type {Step[]} */
  let steps = [];
  let results = 0;
  for (const said of conversation) {
    if ("result" in said) {
      results += 1;
      continue;
    }
    const encoded = [...said.user.matchAll(MARKER)].at(-1)?.[1];
    if (encoded) {
      steps = JSON.parse(Buffer.from(encoded, "base64url").toString());
      results = 0;
    }
  }
  return steps[results] ?? { text: "Done." };
}
