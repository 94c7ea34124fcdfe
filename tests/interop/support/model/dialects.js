// The four model APIs that the agents speak: how to read a request's conversation, and how to stream one answer.

import { randomUUID } from "node:crypto";

import { USAGE } from "./script.js";

/** @import { Said, Step } from "./script.js" */

/**
 * @typedef {object} Dialect
 * @property {RegExp} path
 * @property {(body: any) => Said[]} read
 * @property {(step: Step) => string[]} answer The frames of an event stream.
 */

/** @param {object} data */
const unnamed = (data) => `data: ${JSON.stringify(data)}\n\n`;

/**
 * @param {string} type
 * @param {object} data
 */
const named = (type, data) => `event: ${type}\n${unnamed({ type, ...data })}`;

const newId = () => randomUUID().replaceAll("-", "");

/**
 * @param {unknown} content A text, or a list of blocks.
 * @returns {any[]}
 */
const blocks = (content) => (Array.isArray(content) ? content : [{ text: content }]);

/** @type {Dialect} */
const anthropic = {
  path: /^\/v1\/messages(\?|$)/,
  read(body) {
    const fromUser = body.messages.filter((/** @type {any} */ message) => message.role === "user");
    return fromUser.flatMap((/** @type {any} */ message) =>
      blocks(message.content).map((block) =>
        block.type === "tool_result" ? { result: JSON.stringify(block.content) } : { user: block.text ?? "" },
      ),
    );
  },
  answer(step) {
    const usage = { input_tokens: USAGE.input - USAGE.cached, cache_read_input_tokens: USAGE.cached };
    const message = { id: `msg_${newId()}`, type: "message", role: "assistant", model: "mock", content: [], usage };
    const isText = "text" in step;
    const block = isText
      ? { type: "text", text: "" }
      : { type: "tool_use", id: `toolu_${newId()}`, name: step.tool, input: {} };
    const delta = isText
      ? { type: "text_delta", text: step.text }
      : { type: "input_json_delta", partial_json: JSON.stringify(step.input) };
    return [
      named("message_start", { message }),
      named("content_block_start", { index: 0, content_block: block }),
      named("content_block_delta", { index: 0, delta }),
      named("content_block_stop", { index: 0 }),
      named("message_delta", {
        delta: { stop_reason: isText ? "end_turn" : "tool_use" },
        usage: { ...usage, output_tokens: USAGE.output },
      }),
      named("message_stop", {}),
    ];
  },
};

/**
 * A tool whose input is one text, such as a patch, is called with `{text}`.
 * @param {{tool: string, input: object}} step
 */
function responsesCall({ tool, input }) {
  const [name, namespace] = tool.split("/").reverse();
  const call = { id: `fc_${newId()}`, call_id: `call_${newId()}`, name, namespace };
  if ("text" in input) return { ...call, type: "custom_tool_call", input: input.text };
  return { ...call, type: "function_call", arguments: JSON.stringify(input) };
}

/** @type {Dialect} */
const responses = {
  path: /^\/v1\/responses$/,
  read(body) {
    return body.input.flatMap((/** @type {any} */ item) => {
      if (item.type?.endsWith("_output")) return [{ result: JSON.stringify(item.output) }];
      return item.role === "user" ? blocks(item.content).map((block) => ({ user: block.text ?? "" })) : [];
    });
  },
  answer(step) {
    const id = `resp_${newId()}`;
    const usage = {
      input_tokens: USAGE.input,
      input_tokens_details: { cached_tokens: USAGE.cached },
      output_tokens: USAGE.output,
      total_tokens: USAGE.input + USAGE.output,
    };
    const frames = [named("response.created", { response: { id } })];
    if ("text" in step) {
      const item = { type: "message", id: `msg_${newId()}`, role: "assistant", content: [] };
      frames.push(
        named("response.output_item.added", { item }),
        named("response.output_text.delta", { item_id: item.id, delta: step.text }),
        named("response.output_item.done", { item: { ...item, content: [{ type: "output_text", text: step.text }] } }),
      );
    } else {
      frames.push(named("response.output_item.done", { item: responsesCall(step) }));
    }
    return [...frames, named("response.completed", { response: { id, usage } })];
  },
};

/** @type {Dialect} */
const chat = {
  path: /^\/v1\/chat\/completions$/,
  read(body) {
    return body.messages.flatMap((/** @type {any} */ message) => {
      if (message.role === "tool") return [{ result: JSON.stringify(message.content) }];
      return message.role === "user" ? blocks(message.content).map((block) => ({ user: block.text ?? "" })) : [];
    });
  },
  answer(step) {
    const id = `chat_${newId()}`;
    const usage = {
      prompt_tokens: USAGE.input,
      prompt_tokens_details: { cached_tokens: USAGE.cached },
      completion_tokens: USAGE.output,
      total_tokens: USAGE.input + USAGE.output,
    };
    const isText = "text" in step;
    const call = isText ? undefined : { name: step.tool, arguments: JSON.stringify(step.input) };
    const delta = isText
      ? { content: step.text }
      : { tool_calls: [{ index: 0, id: `call_${newId()}`, type: "function", function: call }] };
    return [
      unnamed({ id, choices: [{ index: 0, delta: { role: "assistant", ...delta } }] }),
      unnamed({ id, choices: [{ index: 0, delta: {}, finish_reason: isText ? "stop" : "tool_calls" }], usage }),
      "data: [DONE]\n\n",
    ];
  },
};

/** @type {Dialect} */
const gemini = {
  path: /:streamGenerateContent/,
  read(body) {
    const fromUser = body.contents.filter((/** @type {any} */ content) => content.role === "user");
    return fromUser.flatMap((/** @type {any} */ content) =>
      blocks(content.parts).map((part) =>
        part.functionResponse ? { result: JSON.stringify(part.functionResponse.response) } : { user: part.text ?? "" },
      ),
    );
  },
  answer(step) {
    const part = "text" in step ? step : { functionCall: { name: step.tool, args: step.input } };
    const usageMetadata = {
      promptTokenCount: USAGE.input,
      cachedContentTokenCount: USAGE.cached,
      candidatesTokenCount: USAGE.output,
      totalTokenCount: USAGE.input + USAGE.output,
    };
    return [unnamed({ candidates: [{ content: { role: "model", parts: [part] }, finishReason: "STOP" }], usageMetadata })];
  },
};

export const DIALECTS = [anthropic, responses, chat, gemini];
