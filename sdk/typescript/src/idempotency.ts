import type { CallOptions } from "./api.ts";
import { randomId } from "./bytes.ts";
import { TowlineError } from "./error.ts";

export interface SendOptions extends CallOptions {
  /** A repeat with the same one makes nothing new. Random by default; give your own to outlast your own process. */
  idempotencyKey?: string;
}

/** The call that posts `body` so that it is safe to repeat. */
export function repeatablePost(body: object, { idempotencyKey = randomId(), signal }: SendOptions) {
  // The daemon ignores an empty key, which would make a retry act twice.
  if (!/^[!-~][ -~]*$/.test(idempotencyKey)) {
    throw new TowlineError("usage", "idempotencyKey must be printable ASCII, and not empty");
  }
  return { method: "POST", body, headers: { "idempotency-key": idempotencyKey }, repeatable: true, signal } as const;
}
