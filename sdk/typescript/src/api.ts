// Requests to one daemon. A request is sent twice only if it is a GET or says that it is repeatable.

import { Attempt } from "./attempt.ts";
import { Backoff, type Policy } from "./backoff.ts";
import { TowlineError } from "./error.ts";
import { type ApiKey, authorization } from "./key.ts";
import { json } from "./parse.ts";

export interface CallOptions {
  /** Stops waiting, with the signal's reason. It undoes nothing that the daemon has begun. */
  signal?: AbortSignal;
}

type Query = Record<string, string | number | boolean | null | undefined>;

interface Call extends CallOptions {
  method?: "GET" | "POST" | "DELETE";
  query?: Query;
  headers?: Record<string, string>;
  body?: object;
  repeatable?: boolean;
  /** How long the daemon may rightly hold its answer back. */
  holdMs?: number;
  /** In place of the policy's. */
  retryForMs?: number;
}

export class Api {
  readonly policy: Policy;
  readonly #root: URL;
  readonly #key: ApiKey | undefined;
  readonly #closed = new AbortController();

  constructor(root: URL, key: ApiKey | undefined, policy: Policy) {
    this.#root = root;
    this.#key = key;
    this.policy = policy;
  }

  close(): void {
    this.#closed.abort(new TowlineError("closed", "the client is closed"));
  }

  /** Aborts when the caller's signal does, or the client is closed. */
  signal(own?: AbortSignal): AbortSignal {
    return own ? AbortSignal.any([own, this.#closed.signal]) : this.#closed.signal;
  }

  backoff(signal?: AbortSignal, patienceMs?: number): Backoff {
    return new Backoff(this.policy, this.signal(signal), patienceMs);
  }

  async call<T>(path: string, call: Call = {}): Promise<T> {
    const { method = "GET", repeatable = method === "GET" } = call;
    // Giving up on what can't be repeated would only leave its outcome unknown.
    if (!repeatable) return this.#once(path, { ...call, holdMs: Infinity });
    const backoff = this.backoff(call.signal, call.retryForMs);
    for (;;) {
      try {
        return await this.#once(path, call);
      } catch (error) {
        await backoff.after(error);
      }
    }
  }

  async #once<T>(path: string, call: Call): Promise<T> {
    let text = "";
    for await (const piece of this.stream(path, "application/json", call)) text += piece;
    return json(text) as T;
  }

  /** Every item of a list. A page is fetched when the one before is used up. */
  async *list<T>(path: string, filter: Query, { signal }: CallOptions = {}): AsyncGenerator<T, void> {
    let cursor: string | null | undefined;
    do {
      const page = await this.call<{ items: T[]; next?: string | null }>(path, {
        query: { ...filter, cursor },
        signal,
      });
      yield* page.items;
      cursor = page.next;
    } while (cursor);
  }

  /** The text of one answer, as it comes. */
  async *stream(path: string, accept: string, call: Call): AsyncGenerator<string, void> {
    const { method, query = {}, body, holdMs = 0 } = call;
    const url = new URL(path, this.#root);
    for (const [name, value] of Object.entries(query)) {
      if (value !== undefined && value !== null) url.searchParams.set(name, String(value));
    }
    const headers = { accept, ...(body && { "content-type": "application/json" }), ...call.headers };
    const init = { method, body: body && JSON.stringify(body) };
    const prepare = async () => ({ ...init, headers: { ...headers, ...(await authorization(this.#key)) } });
    yield* new Attempt(url, this.policy.silenceMs + holdMs, this.signal(call.signal)).text(prepare, accept);
  }
}
