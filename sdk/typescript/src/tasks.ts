import type { Api, CallOptions } from "./api.ts";
import { repeatablePost, type SendOptions } from "./idempotency.ts";
import type { Filter, Message, Task, TaskMessageRequest, TaskRequest, TaskReview } from "./model.ts";
import { segment } from "./url.ts";

export interface DiffOptions extends CallOptions {
  /** Only this file or folder. */
  path?: string;
}

export interface DeliveryOptions extends CallOptions {
  /** The tree that was reviewed. If the task has another by now, nothing happens. */
  tree?: string;
}

/** Short enough for a proxy's time limit. */
const POLL_SECONDS = 25;
/** How long the daemon may take to check out or compare a large repository. */
const GIT_MS = 300_000;
const ACTIVE: Task["state"][] = ["queued", "working", "waiting", "checking"];

/** Pieces of work for agents, each in a checkout of its own. */
export class Tasks {
  readonly #api: Api;

  constructor(api: Api) {
    this.#api = api;
  }

  /** Resolves once the task has its checkout, or waits for approval. */
  async start(request: TaskRequest, options: SendOptions = {}): Promise<Task> {
    return this.#api.call("tasks", { ...repeatablePost(request, options), holdMs: GIT_MS });
  }

  /** Newest first. */
  list(filter: Filter<"list_tasks"> = {}, options?: CallOptions): AsyncGenerator<Task, void> {
    return this.#api.list("tasks", filter, options);
  }

  async get(id: string, { signal }: CallOptions = {}): Promise<Task> {
    return this.#api.call(`tasks/${segment(id)}`, { signal });
  }

  /** Resolves when the task is `ready`, `failed`, `stopped`, `merged` or `discarded`. */
  async wait(id: string, { signal }: CallOptions = {}): Promise<Task> {
    const poll = { query: { wait: POLL_SECONDS }, holdMs: POLL_SECONDS * 1000, retryForMs: Infinity, signal };
    // The first call gives up as any other does, so that a wrong address shows.
    let task = await this.get(id, { signal });
    while (ACTIVE.includes(task.state) || task.merging) task = await this.#api.call(`tasks/${task.id}`, poll);
    return task;
  }

  /** Steers a task that is at work, and takes up one that is at rest. */
  async send(id: string, request: TaskMessageRequest, options: SendOptions = {}): Promise<Message> {
    return this.#api.call(`tasks/${segment(id)}/messages`, { ...repeatablePost(request, options), holdMs: GIT_MS });
  }

  /** The files that it has changed so far, their tree, and its approvals. */
  async review(id: string, { signal }: CallOptions = {}): Promise<TaskReview> {
    return this.#api.call(`tasks/${segment(id)}/review`, { holdMs: GIT_MS, signal });
  }

  /** A unified diff against its base. */
  async diff(id: string, { path, signal }: DiffOptions = {}): Promise<string> {
    const call = { query: { path }, holdMs: GIT_MS, signal };
    let text = "";
    for await (const piece of this.#api.stream(`tasks/${segment(id)}/diff`, "text/plain", call)) text += piece;
    return text;
  }

  /** Cancels its agent's turn. */
  interrupt(id: string, options?: CallOptions): Promise<Task> {
    return this.#step(id, "interrupt", options);
  }

  /** Ends its processes. Its files, its conversation and its queue stay. */
  stop(id: string, options?: CallOptions): Promise<Task> {
    return this.#step(id, "stop", options);
  }

  /** Has its agent forget its conversation. */
  reset(id: string, options?: CallOptions): Promise<Task> {
    return this.#step(id, "reset", options);
  }

  /** Runs its check on its files as they are. */
  check(id: string, options?: CallOptions): Promise<Task> {
    return this.#step(id, "check", options);
  }

  /** Brings in its base's new commits. */
  update(id: string, options?: CallOptions): Promise<Task> {
    return this.#step(id, "update", options);
  }

  discard(id: string, options?: CallOptions): Promise<Task> {
    return this.#step(id, "discard", options);
  }

  /** The task is not `merged` yet if it has `merging` or an `approval_id`. */
  merge(id: string, options?: DeliveryOptions): Promise<Task> {
    return this.#step(id, "merge", options, { tree: options?.tree });
  }

  /** The branch is not pushed yet if the task has an `approval_id`. */
  push(id: string, options?: DeliveryOptions): Promise<Task> {
    return this.#step(id, "push", options, { tree: options?.tree });
  }

  async #step(id: string, step: string, { signal }: CallOptions = {}, body?: object): Promise<Task> {
    return this.#api.call(`tasks/${segment(id)}/${step}`, { method: "POST", body, signal });
  }
}
