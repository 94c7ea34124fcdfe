import type { Api, CallOptions } from "./api.ts";
import type { Approval, Filter, NewPrp, ProgressLine, Prp } from "./model.ts";
import { segment } from "./url.ts";

/** The plans in the watched folders. A write that a rule holds gives its approval, which has an `action`. */
export class Prps {
  readonly #api: Api;

  constructor(api: Api) {
    this.#api = api;
  }

  /** The most urgent first. */
  list(filter: Filter<"list_prps"> = {}, options?: CallOptions): AsyncGenerator<Prp, void> {
    return this.#api.list("prps", filter, options);
  }

  async get(id: string, { signal }: CallOptions = {}): Promise<Prp> {
    return this.#api.call(`prps/${segment(id)}`, { signal });
  }

  async create(plan: NewPrp, { signal }: CallOptions = {}): Promise<Prp | Approval> {
    return this.#api.call("prps", { method: "POST", body: plan, signal });
  }

  /** Adds a line to its progress. */
  async note(id: string, line: ProgressLine, { signal }: CallOptions = {}): Promise<Prp | Approval> {
    return this.#api.call(`prps/${segment(id)}/progress`, { method: "POST", body: line, signal });
  }
}
