import type { Api, CallOptions } from "./api.ts";
import type { Agent } from "./model.ts";
import { segment } from "./url.ts";

/** The configured agents, by name. */
export class Agents {
  readonly #api: Api;

  constructor(api: Api) {
    this.#api = api;
  }

  list(options?: CallOptions): AsyncGenerator<Agent, void> {
    return this.#api.list("agents", {}, options);
  }

  async get(name: string, { signal }: CallOptions = {}): Promise<Agent> {
    return this.#api.call(`agents/${segment(name)}`, { signal });
  }

  start(name: string, options?: CallOptions): Promise<Agent> {
    return this.#control(name, "start", options);
  }

  /** Ends its processes. Its queue stays. */
  stop(name: string, options?: CallOptions): Promise<Agent> {
    return this.#control(name, "stop", options);
  }

  /** Has it forget its conversation, and begin a new one. Its queue stays. */
  reset(name: string, options?: CallOptions): Promise<Agent> {
    return this.#control(name, "reset", options);
  }

  /** Cancels its turn. */
  interrupt(name: string, options?: CallOptions): Promise<Agent> {
    return this.#control(name, "interrupt", options);
  }

  pause(name: string, options?: CallOptions): Promise<Agent> {
    return this.#control(name, "pause", options);
  }

  resume(name: string, options?: CallOptions): Promise<Agent> {
    return this.#control(name, "resume", options);
  }

  async #control(name: string, verb: string, { signal }: CallOptions = {}): Promise<Agent> {
    return this.#api.call(`agents/${segment(name)}/${verb}`, { method: "POST", signal });
  }
}
