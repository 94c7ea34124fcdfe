// The one error that the client throws.

import type { Problem } from "./model.ts";

/**
 * - `refused`: the answer has an error status.
 * - `connection`: there was no answer, or only part of one. The request may have taken effect.
 * - `certificate`: the daemon's certificate is not trusted. A browser reports this as `connection`.
 * - `protocol`: the answer is not one that a Towline daemon gives.
 * - `usage`: an option or argument can't be used, and nothing was sent.
 * - `closed`: `close()` was called.
 */
export type ErrorKind = "refused" | "connection" | "certificate" | "protocol" | "usage" | "closed";

interface Particulars extends ErrorOptions {
  status?: number;
  requestId?: string;
  retryAfterMs?: number;
}

const PASSING_STATUSES = [408, 429, 500, 502, 503, 504];

export class TowlineError extends Error {
  override readonly name = "TowlineError";
  readonly kind: ErrorKind;
  /** The cause and the way out, in the daemon's words if it answered. */
  readonly detail: string;
  readonly status: number | undefined;
  /** Finds the request in the daemon's log. */
  readonly requestId: string | undefined;
  readonly retryAfterMs: number | undefined;

  constructor(kind: ErrorKind, detail: string, { status, requestId, retryAfterMs, ...options }: Particulars = {}) {
    super(status ? `${status}: ${detail}` : detail, options);
    this.kind = kind;
    this.detail = detail;
    this.status = status;
    this.requestId = requestId;
    this.retryAfterMs = retryAfterMs;
  }

  /** Whether the same request may fare better later. */
  get transient(): boolean {
    return this.kind === "connection" || PASSING_STATUSES.includes(this.status ?? 0);
  }
}

/** The error for a response that is not a success. A proxy's has no problem in its body. */
export async function refusal(response: Response): Promise<TowlineError> {
  const { status, statusText, headers } = response;
  const problem = (await response.json().catch(() => null)) as Partial<Problem> | null;
  const fallback = status < 400 ? "the URL redirects; give the daemon's own" : statusText || "the request failed";
  return new TowlineError("refused", typeof problem?.detail === "string" ? problem.detail : fallback, {
    status,
    requestId: problem?.request_id ?? headers.get("x-request-id") ?? undefined,
    retryAfterMs: delayOf(headers.get("retry-after") ?? ""),
  });
}

function delayOf(retryAfter: string): number | undefined {
  const ms = /^\d+$/.test(retryAfter) ? Number(retryAfter) * 1000 : Date.parse(retryAfter) - Date.now();
  return Number.isNaN(ms) ? undefined : Math.max(ms, 0);
}

/** The error for what `fetch` threw. Node puts the reason in `cause`; a browser gives none. */
export function disconnection(origin: string, cause: unknown): TowlineError {
  const reason = cause instanceof Error && cause.cause instanceof Error ? cause.cause : cause;
  const { code = "", message = "" } = Object(reason) as { code?: string; message?: string };
  const kind = /CERT|UNABLE_TO_VERIFY/.test(code) ? "certificate" : "connection";
  return new TowlineError(kind, `the connection to ${origin} failed: ${message || code}`, { cause });
}
