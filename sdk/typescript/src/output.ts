// A run's log as chunks, each once, however often the connection breaks.

import type { Api, CallOptions } from "./api.ts";
import { fromBase64 } from "./bytes.ts";
import { TowlineError } from "./error.ts";
import type { components } from "./openapi.ts";
import { json, lines } from "./parse.ts";

const STREAMS = ["stdout", "stderr"] as const;

export interface OutputChunk {
  stream: (typeof STREAMS)[number];
  /** Exactly what was written. */
  bytes: Uint8Array;
  /** The same as UTF-8. A character that spans chunks is in the one that completes it; what is invalid is U+FFFD. */
  text: string;
  /** Given as `cursor`, it starts after this chunk. */
  cursor: string;
}

export interface OutputOptions extends CallOptions {
  cursor?: string;
  /** With `false` it ends at what has been written so far, and not with the run. */
  follow?: boolean;
}

type LogLine = components["schemas"]["LogLine"];

export async function* output(api: Api, path: string, options: OutputOptions): AsyncGenerator<OutputChunk, void> {
  const decoder = () => new TextDecoder("utf-8", { ignoreBOM: true });
  const decoders = { stdout: decoder(), stderr: decoder() };
  let cursor = "";
  for await (const line of log(api, path, options)) {
    if ("run" in line) {
      for (const stream of STREAMS) {
        const text = decoders[stream].decode();
        if (text) yield { stream, bytes: new Uint8Array(), text, cursor };
      }
    } else {
      const [stream, bytes] = [line.stream as OutputChunk["stream"], fromBase64(line.base64)];
      cursor = line.cursor;
      yield { stream, bytes, text: decoders[stream].decode(bytes, { stream: true }), cursor };
    }
  }
}

async function* log(api: Api, path: string, options: OutputOptions): AsyncGenerator<LogLine, void> {
  const { follow = true } = options;
  const signal = api.signal(options.signal);
  const backoff = api.backoff(signal);
  let { cursor } = options;
  for (;;) {
    try {
      for await (const text of lines(api.stream(path, "application/x-ndjson", { query: { cursor, follow }, signal }))) {
        signal.throwIfAborted();
        backoff.established();
        if (text === "") continue;
        const line = json(text) as LogLine;
        yield line;
        if ("run" in line) return;
        cursor = line.cursor;
      }
      if (!follow) return;
      throw new TowlineError("connection", "the log ended before the run did");
    } catch (error) {
      await backoff.after(error);
    }
  }
}
