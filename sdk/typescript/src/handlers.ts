// Who listens to what. A handler that throws or rejects disturbs neither the others nor the stream.

export type Handler<T> = (value: T) => unknown;

export class Handlers<Events extends { error: Error }> {
  readonly #byName = new Map<keyof Events, Set<Handler<never>>>();

  add<Name extends keyof Events>(name: Name, handler: Handler<Events[Name]>): void {
    this.#byName.set(name, (this.#byName.get(name) ?? new Set()).add(handler));
  }

  remove<Name extends keyof Events>(name: Name, handler: Handler<Events[Name]>): void {
    this.#byName.get(name)?.delete(handler);
  }

  has(name: keyof Events): boolean {
    return Boolean(this.#byName.get(name)?.size);
  }

  emit<Name extends keyof Events>(name: Name, value: Events[Name]): void {
    for (const handler of [...(this.#byName.get(name) ?? [])]) {
      new Promise((resolve) => resolve(handler(value as never))).catch((error: unknown) => {
        if (name === "error") console.error(error);
        else this.report(error);
      });
    }
  }

  /** An error that nobody listens for goes to the console. */
  report(error: unknown): void {
    if (this.has("error")) this.emit("error", error instanceof Error ? error : new Error(String(error)));
    else console.error(error);
  }
}
