// Short names for the generated types.

import type { components, operations } from "./openapi.ts";

type Schemas = components["schemas"];

export type ActivityItem = Schemas["ActivityItem"];
/** The document marks these members as optional, but the daemon sends them all. */
export type Agent = Required<Schemas["Agent"]>;
export type Approval = Schemas["Approval"];
export type Attachment = Schemas["Attachment"];
export type Message = Schemas["Message"];
export type MessageRequest = Schemas["MessageRequest"];
export type NewPrp = Schemas["NewPrp"];
export type Problem = Schemas["Problem"];
export type ProgressLine = Schemas["ProgressLine"];
export type Prp = Schemas["Prp"];
export type Question = Schemas["AgentQuestion"];
export type Run = Schemas["Run"];
export type RunRequest = Schemas["RunRequest"];
export type ServerStatus = Schemas["ServerStatus"];
export type Status = Schemas["Status"];
export type Task = Schemas["Task"];
export type TaskMessageRequest = Schemas["TaskMessageRequest"];
export type TaskRequest = Schemas["TaskRequest"];
export type TaskReview = Schemas["TaskReview"];

/** What narrows a list. `limit` is the size of a page, not of the whole. */
export type Filter<Name extends keyof operations> = Omit<
  NonNullable<operations[Name]["parameters"]["query"]>,
  "cursor"
>;
