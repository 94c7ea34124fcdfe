// The event stream. It uses server-sent events and not the WebSocket, because they begin with the position: a
// connection that drops before the first event leaves no gap either. The cursor moves only with a whole frame.

import type { Api } from "./api.ts";
import { type Backoff, schedule } from "./backoff.ts";
import { TowlineError } from "./error.ts";
import type { Handlers } from "./handlers.ts";
import type { Agent, Approval, Message, Prp, Run, ServerStatus, Task } from "./model.ts";
import { frames, json } from "./parse.ts";

export type Connection =
  | { state: "connecting" | "connected" | "disconnected" }
  | { state: "reconnecting"; error: TowlineError; delayMs: number };

interface DaemonEvents {
  "agent-status": Agent;
  "approval-update": Approval;
  "message-update": Message;
  "prp-update": Prp;
  "run-status": Run;
  "server-status": ServerStatus;
  "task-status": Task;
  "tools-update": { server: string };
  /** Some changes can't be told one by one: list again what you keep. */
  reset: Record<string, never>;
}

export interface Events extends DaemonEvents {
  connection: Connection;
  /** The `TowlineError` that stopped the stream, or what a handler threw. */
  error: Error;
}

interface Waiter {
  resolve: () => void;
  reject: (error: unknown) => void;
}

export class EventStream {
  cursor: string | undefined;
  connection: Connection = { state: "disconnected" };
  readonly #api: Api;
  readonly #handlers: Handlers<Events>;
  readonly #waiters = new Set<Waiter>();

  constructor(api: Api, handlers: Handlers<Events>, after: string | undefined) {
    this.#api = api;
    this.#handlers = handlers;
    this.cursor = after;
  }

  start(): void {
    if (this.connection.state !== "disconnected" || this.#api.signal().aborted) return;
    this.#enter({ state: "connecting" });
    this.#follow().catch((error: unknown) => this.#stopped(error));
  }

  async subscribed(): Promise<void> {
    this.#api.signal().throwIfAborted();
    if (this.connection.state === "connected") return;
    let cancel: (() => void) | undefined;
    await new Promise<void>((resolve, reject) => {
      const waiter = { resolve, reject };
      this.#waiters.add(waiter);
      cancel = schedule(this.#api.policy.retryForMs, () => {
        this.#waiters.delete(waiter);
        const { connection } = this;
        reject("error" in connection ? connection.error : new TowlineError("connection", "the daemon did not answer"));
      });
      this.start();
    }).finally(() => cancel?.());
  }

  async #follow(): Promise<never> {
    const backoff = this.#api.backoff(undefined, Infinity);
    for (;;) {
      try {
        await this.#read(backoff);
      } catch (failure) {
        await backoff.after(failure, (error, delayMs) => this.#enter({ state: "reconnecting", error, delayMs }));
      }
    }
  }

  async #read(backoff: Backoff): Promise<never> {
    const text = this.#api.stream("events", "text/event-stream", { query: { after: this.cursor } });
    for await (const { id, data } of frames(text)) {
      this.#api.signal().throwIfAborted();
      const told = data === undefined ? undefined : (json(data) as { event: keyof DaemonEvents; data: never });
      this.cursor = id ?? this.cursor;
      // The first frame alone earns no short delay, or a stream that always breaks after it would spin.
      if (this.connection.state === "connected") backoff.established();
      else if (this.cursor !== undefined) this.#connected();
      if (told) this.#handlers.emit(told.event, told.data);
    }
    throw new TowlineError("connection", "the daemon ended the event stream");
  }

  #connected(): void {
    for (const { resolve } of this.#takeWaiters()) resolve();
    this.#enter({ state: "connected" });
  }

  #stopped(error: unknown): void {
    const waiters = this.#takeWaiters();
    for (const { reject } of waiters) reject(error);
    this.#enter({ state: "disconnected" });
    if (!this.#api.signal().aborted && (waiters.length === 0 || this.#handlers.has("error"))) {
      this.#handlers.report(error);
    }
  }

  #takeWaiters(): Waiter[] {
    const waiters = [...this.#waiters];
    this.#waiters.clear();
    return waiters;
  }

  #enter(connection: Connection): void {
    this.connection = connection;
    this.#handlers.emit("connection", connection);
  }
}
