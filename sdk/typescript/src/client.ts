import { Activity } from "./activity.ts";
import { Agents } from "./agents.ts";
import { Api, type CallOptions } from "./api.ts";
import { Approvals } from "./approvals.ts";
import { policyOf, type ReconnectOptions } from "./backoff.ts";
import { type Connection, type Events, EventStream } from "./events.ts";
import { type Handler, Handlers } from "./handlers.ts";
import type { ApiKey } from "./key.ts";
import { Messages } from "./messages.ts";
import type { Status } from "./model.ts";
import { Prps } from "./prps.ts";
import { Runs } from "./runs.ts";
import { Tasks } from "./tasks.ts";
import { apiRoot } from "./url.ts";

export interface ClientOptions {
  /** The daemon or one of its endpoints, as `https`, `wss`, `http` or `ws`. */
  url: string | URL;
  apiKey?: ApiKey;
  /** On by default. With `false`, nothing is tried twice. */
  reconnect?: boolean | ReconnectOptions;
  /** An earlier client's `cursor`: events begin with what followed it. */
  after?: string;
}

/** A client of one Towline daemon. Making one opens no connection. */
export class MCPClient {
  readonly activity: Activity;
  readonly agents: Agents;
  readonly approvals: Approvals;
  readonly messages: Messages;
  readonly prps: Prps;
  readonly runs: Runs;
  readonly tasks: Tasks;
  readonly #api: Api;
  readonly #handlers = new Handlers<Events>();
  readonly #events: EventStream;

  constructor({ url, apiKey, reconnect = true, after }: ClientOptions) {
    this.#api = new Api(apiRoot(url), apiKey, policyOf(reconnect));
    this.#events = new EventStream(this.#api, this.#handlers, after);
    this.activity = new Activity(this.#api);
    this.agents = new Agents(this.#api);
    this.approvals = new Approvals(this.#api);
    this.messages = new Messages(this.#api);
    this.prps = new Prps(this.#api);
    this.runs = new Runs(this.#api);
    this.tasks = new Tasks(this.#api);
  }

  /** Adds a handler. For any event but `connection` and `error`, it also connects. */
  on<Name extends keyof Events>(name: Name, handler: Handler<Events[Name]>): this {
    this.#handlers.add(name, handler);
    if (name !== "connection" && name !== "error") this.#events.start();
    return this;
  }

  off<Name extends keyof Events>(name: Name, handler: Handler<Events[Name]>): this {
    this.#handlers.remove(name, handler);
    return this;
  }

  /**
   * Resolves once subscribed: no later change is missed. It rejects when the stream stops, and also after `retryForMs`,
   * though the client then goes on trying.
   */
  connect(): Promise<void> {
    return this.#events.subscribed();
  }

  /** Ends the events and every call under way, for good. Runs and agents go on. */
  close(): void {
    this.#api.close();
  }

  /** The state of the event stream. */
  get state(): Connection["state"] {
    return this.#events.connection.state;
  }

  /** The position of the latest event, for `after`. */
  get cursor(): string | undefined {
    return this.#events.cursor;
  }

  status({ signal }: CallOptions = {}): Promise<Status> {
    return this.#api.call("status", { signal });
  }
}
