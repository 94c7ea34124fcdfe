import type { Api, CallOptions } from "./api.ts";
import type { ActivityItem, Filter } from "./model.ts";

/** The record of what callers have done. */
export class Activity {
  readonly #api: Api;

  constructor(api: Api) {
    this.#api = api;
  }

  /** Newest first. An item with `missing` stands for records that could not be written, and passes every filter. */
  list(filter: Filter<"list_activity"> = {}, options?: CallOptions): AsyncGenerator<ActivityItem, void> {
    return this.#api.list("activity", filter, options);
  }
}
