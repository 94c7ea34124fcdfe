// Whether to try again, and when.

import { TowlineError } from "./error.ts";

export interface ReconnectOptions {
  /** The first delay, which then doubles. Each is shortened at random by up to half. 200 by default. */
  minDelayMs?: number;
  /** The longest delay, unless `Retry-After` asks for more. 10,000 by default. */
  maxDelayMs?: number;
  /** How long a request is retried, and `connect()` waits. 60,000 by default. */
  retryForMs?: number;
  /** How long a connection may be silent before it counts as lost. The daemon speaks every 10 s. 30,000 by default. */
  silenceMs?: number;
}

export type Policy = Required<ReconnectOptions> & { enabled: boolean };

export function policyOf(reconnect: boolean | ReconnectOptions): Policy {
  const options = typeof reconnect === "boolean" ? {} : reconnect;
  const { minDelayMs = 200, maxDelayMs = 10_000, retryForMs = 60_000, silenceMs = 30_000 } = options;
  const times = { minDelayMs, maxDelayMs, retryForMs, silenceMs };
  for (const [name, ms] of Object.entries(times)) {
    if (!(ms > 0)) throw new TowlineError("usage", `reconnect.${name} must be above 0`);
  }
  return { ...times, enabled: reconnect !== false };
}

/** `setTimeout`, which by itself fires at once when given more than 24 days. Returns what cancels it. */
export function schedule(ms: number, action: () => void): () => void {
  const timer = setTimeout(action, Math.min(ms, 2 ** 31 - 1));
  return () => clearTimeout(timer);
}

async function sleep(ms: number, signal: AbortSignal): Promise<void> {
  signal.throwIfAborted();
  await new Promise<void>((resolve) => {
    const cancel = schedule(ms, wake);
    signal.addEventListener("abort", wake);
    function wake() {
      cancel();
      signal.removeEventListener("abort", wake);
      resolve();
    }
  });
  signal.throwIfAborted();
}

/** The failures in a row of one request or stream. */
export class Backoff {
  readonly #policy: Policy;
  readonly #signal: AbortSignal;
  #failures = 0;
  #patienceMs: number;
  #deadline: number | undefined;

  constructor(policy: Policy, signal: AbortSignal, patienceMs = policy.retryForMs) {
    this.#policy = policy;
    this.#signal = signal;
    this.#patienceMs = patienceMs;
  }

  /** The daemon has answered, so the address is right: start again with short delays, and never give up. */
  established(): void {
    this.#failures = 0;
    this.#patienceMs = Infinity;
    this.#deadline = undefined;
  }

  /** Waits until the next attempt is due, or throws if there is to be none. */
  async after(error: unknown, announce?: (error: TowlineError, delayMs: number) => void): Promise<void> {
    this.#signal.throwIfAborted();
    const { enabled, minDelayMs, maxDelayMs } = this.#policy;
    if (!enabled || !(error instanceof TowlineError) || !error.transient) throw error;

    const jittered = Math.min(minDelayMs * 2 ** this.#failures++, maxDelayMs) * (1 - Math.random() / 2);
    const delayMs = (error.retryAfterMs ?? 0) + jittered;
    this.#deadline ??= performance.now() + this.#patienceMs;
    if (performance.now() + delayMs > this.#deadline) throw error;
    announce?.(error, delayMs);
    await sleep(delayMs, this.#signal);
  }
}
