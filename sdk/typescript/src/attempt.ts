// One request on the wire, which ends when its signal says so or the other side falls silent.

import { schedule } from "./backoff.ts";
import { disconnection, refusal, TowlineError } from "./error.ts";

export class Attempt {
  readonly #url: URL;
  readonly #silenceMs: number;
  readonly #own = new AbortController();
  readonly #signal: AbortSignal;

  constructor(url: URL, silenceMs: number, signal: AbortSignal) {
    this.#url = url;
    this.#silenceMs = silenceMs;
    this.#signal = AbortSignal.any([signal, this.#own.signal]);
  }

  /** Sends the request, and yields the text of a successful answer of this type as it comes. */
  async *text(prepare: () => Promise<RequestInit>, contentType: string): AsyncGenerator<string, void> {
    try {
      const init = await this.#watch(this.#unlessAborted(prepare));
      // Following a redirect could turn a POST into a GET.
      const fixed = { signal: this.#signal, redirect: "manual", credentials: "omit", cache: "no-store" } as const;
      const response = await this.#watch(fetch(this.#url, { ...init, ...fixed }));
      if (!response.ok) throw await this.#watch(refusal(response));
      if (!response.body || !response.headers.get("content-type")?.startsWith(contentType)) {
        throw new TowlineError("protocol", `${this.#url.href} did not answer with ${contentType}; is it Towline?`);
      }
      const [reader, decoder] = [response.body.getReader(), new TextDecoder()];
      for (;;) {
        const { done, value } = await this.#watch(reader.read());
        if (done) return;
        yield decoder.decode(value, { stream: true });
      }
    } finally {
      this.#own.abort();
    }
  }

  /** A key's function that never answers must not hold up a reconnect, or `close()`. */
  #unlessAborted<T>(action: () => Promise<T>): Promise<T> {
    return new Promise((resolve, reject) => {
      this.#signal.throwIfAborted();
      this.#signal.addEventListener("abort", () => reject(new Error("aborted")), { once: true });
      action().then(resolve, reject);
    });
  }

  /** Only time spent waiting for the other side counts as silence, so a slow consumer is never cut off. */
  async #watch<T>(step: Promise<T>): Promise<T> {
    const cancel = schedule(this.#silenceMs, () => {
      this.#own.abort(new TowlineError("connection", `${this.#url.origin} was silent for ${this.#silenceMs} ms`));
    });
    try {
      return await step;
    } catch (cause) {
      this.#signal.throwIfAborted();
      throw cause instanceof TowlineError ? cause : disconnection(this.#url.origin, cause);
    } finally {
      cancel();
    }
  }
}
