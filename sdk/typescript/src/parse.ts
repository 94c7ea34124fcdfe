// From text that arrives in arbitrary pieces to lines and server-sent events. What is cut off is never yielded.

import { TowlineError } from "./error.ts";

/** Lines that end in LF or CRLF, without their endings. */
export async function* lines(pieces: AsyncIterable<string>): AsyncGenerator<string, void> {
  let unfinished = "";
  for await (const piece of pieces) {
    const parts = piece.split("\n");
    const rest = parts.pop() ?? "";
    for (const part of parts) {
      const line = unfinished + part;
      unfinished = "";
      yield line.endsWith("\r") ? line.slice(0, -1) : line;
    }
    unfinished += rest;
  }
}

export interface Frame {
  id?: string;
  event?: string;
  data?: string;
}

/** Unlike `EventSource`, this also yields a frame with no data: a position, or an empty one for a keep-alive. */
export async function* frames(pieces: AsyncIterable<string>): AsyncGenerator<Frame, void> {
  let frame: Frame = {};
  for await (const line of lines(pieces)) {
    if (line === "") {
      yield frame;
      frame = {};
      continue;
    }
    const [field = ""] = line.split(":", 1);
    const value = line.slice(field.length + 1).replace(/^ /, "");
    if (field === "data") frame.data = frame.data === undefined ? value : `${frame.data}\n${value}`;
    else if (field === "id" || field === "event") frame[field] = value;
  }
}

export function json(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch (cause) {
    throw new TowlineError("protocol", "the answer is not valid JSON", { cause });
  }
}
