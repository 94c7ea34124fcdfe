import type { Api, CallOptions } from "./api.ts";
import { randomId, toBase64 } from "./bytes.ts";
import type { Filter, Run, RunRequest } from "./model.ts";
import { output, type OutputChunk, type OutputOptions } from "./output.ts";
import { segment } from "./url.ts";

export interface InputOptions extends CallOptions {
  /** Closes stdin afterwards. */
  eof?: boolean;
  /** The run ignores an input whose id it has had. Random by default. */
  id?: string;
}

/** Commands, each with its processes and its log. */
export class Runs {
  readonly #api: Api;

  constructor(api: Api) {
    this.#api = api;
  }

  /** Resolves once the command has started or has failed to, or as `waiting` for an approval. */
  async start(request: RunRequest, { signal }: CallOptions = {}): Promise<Run> {
    return this.#api.call("runs", { method: "POST", body: request, signal });
  }

  async get(id: string, { signal }: CallOptions = {}): Promise<Run> {
    return this.#api.call(`runs/${segment(id)}`, { signal });
  }

  /** Newest first. */
  list(filter: Filter<"list_runs"> = {}, options?: CallOptions): AsyncGenerator<Run, void> {
    return this.#api.list("runs", filter, options);
  }

  /** Both streams in their order, until the run ends. Leaving the loop leaves the run going. */
  output(id: string, options: OutputOptions = {}): AsyncGenerator<OutputChunk, void> {
    return output(this.#api, `runs/${segment(id)}/log`, options);
  }

  /** Writes up to 1 MiB to a run that was started with `stdin: true`. */
  async input(id: string, data: string | Uint8Array, options: InputOptions = {}): Promise<Run> {
    const content = typeof data === "string" ? { data } : { base64: toBase64(data) };
    const body = { ...content, eof: options.eof, id: options.id ?? randomId() };
    const { signal } = options;
    return this.#api.call(`runs/${segment(id)}/input`, { method: "POST", body, repeatable: true, signal });
  }

  pause(id: string, options?: CallOptions): Promise<Run> {
    return this.#control(id, "pause", options);
  }

  resume(id: string, options?: CallOptions): Promise<Run> {
    return this.#control(id, "resume", options);
  }

  /** Resolves once no process of it is left. */
  cancel(id: string, options?: CallOptions): Promise<Run> {
    return this.#control(id, "cancel", options);
  }

  async #control(id: string, verb: string, { signal }: CallOptions = {}): Promise<Run> {
    return this.#api.call(`runs/${segment(id)}/${verb}`, { method: "POST", signal });
  }
}
