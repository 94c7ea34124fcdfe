import type { Api, CallOptions } from "./api.ts";
import type { Approval, Filter } from "./model.ts";
import type { components } from "./openapi.ts";
import { segment } from "./url.ts";

type Decision = components["schemas"]["Decision"];

export type ApproveOptions = Omit<Decision, "status"> & CallOptions;
export type RejectOptions = Pick<Decision, "notes"> & CallOptions;

/** Questions to a person. One that was decided otherwise is refused with 409. */
export class Approvals {
  readonly #api: Api;

  constructor(api: Api) {
    this.#api = api;
  }

  list(filter: Filter<"list_approvals"> = {}, options?: CallOptions): AsyncGenerator<Approval, void> {
    return this.#api.list("approvals", filter, options);
  }

  async get(id: string, { signal }: CallOptions = {}): Promise<Approval> {
    return this.#api.call(`approvals/${segment(id)}`, { signal });
  }

  /**
   * With `arguments`, the action is taken with those, and the approval is `modified`. An agent's `questions` are answered
   * with `answers`, or a single one with `choice` or `notes`.
   */
  approve(id: string, { signal, ...decision }: ApproveOptions = {}): Promise<Approval> {
    return this.#decide(id, { ...decision, status: decision.arguments ? "modified" : "approved" }, signal);
  }

  /** An agent that asked gets the `notes` as a message. */
  reject(id: string, { signal, notes }: RejectOptions = {}): Promise<Approval> {
    return this.#decide(id, { status: "rejected", notes }, signal);
  }

  async #decide(id: string, body: Decision, signal?: AbortSignal): Promise<Approval> {
    // The daemon takes the same decision twice as once.
    return this.#api.call(`approvals/${segment(id)}/decision`, { method: "POST", body, repeatable: true, signal });
  }
}
