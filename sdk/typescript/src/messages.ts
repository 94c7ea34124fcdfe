import type { Api, CallOptions } from "./api.ts";
import { repeatablePost, type SendOptions } from "./idempotency.ts";
import type { Filter, Message, MessageRequest } from "./model.ts";
import { segment } from "./url.ts";

/** Short enough for a proxy's time limit. */
const POLL_SECONDS = 25;
const SETTLED: Message["state"][] = ["done", "dead", "discarded"];

/** Prompts on their way to agents. */
export class Messages {
  readonly #api: Api;

  constructor(api: Api) {
    this.#api = api;
  }

  /** Resolves with one message for each agent that `to` names, once they are committed. */
  async send(request: MessageRequest, options: SendOptions = {}): Promise<[Message, ...Message[]]> {
    const call = repeatablePost(request, options);
    return (await this.#api.call<{ items: [Message, ...Message[]] }>("messages", call)).items;
  }

  async get(id: string, { signal }: CallOptions = {}): Promise<Message> {
    return this.#api.call(`messages/${segment(id)}`, { signal });
  }

  /** Resolves when the message is `done`, with its `reply`, or else `dead` or `discarded`. */
  async wait(id: string, { signal }: CallOptions = {}): Promise<Message> {
    const poll = { query: { wait: POLL_SECONDS }, holdMs: POLL_SECONDS * 1000, retryForMs: Infinity, signal };
    // The first call gives up as any other does, so that a wrong address shows.
    let message = await this.get(id, { signal });
    while (!SETTLED.includes(message.state)) message = await this.#api.call(`messages/${message.id}`, poll);
    return message;
  }

  /** Newest first. */
  list(filter: Filter<"list_messages"> = {}, options?: CallOptions): AsyncGenerator<Message, void> {
    return this.#api.list("messages", filter, options);
  }

  /** Puts a dead message at the end of its agent's queue. */
  async retry(id: string, { signal }: CallOptions = {}): Promise<Message> {
    return this.#api.call(`messages/${segment(id)}/retry`, { method: "POST", signal });
  }

  /** Gives up a message that is held, queued or dead. */
  async discard(id: string, { signal }: CallOptions = {}): Promise<Message> {
    return this.#api.call(`messages/${segment(id)}`, { method: "DELETE", signal });
  }
}
