// Checked against the packed declarations, and never run.

import { MCPClient, type Run, TowlineError } from "@towline/sdk";

const client = new MCPClient({ url: "wss://box.example.net", apiKey: async () => "token", reconnect: true });

client.on("agent-status", ({ id, state }) => [id satisfies string, state === "idle"]);
client.on("prp-update", ({ id, status }) => [id satisfies string, status === "blocked"]);
client.on("connection", (connection) => connection.state === "reconnecting" && connection.error.detail);
client.on("error", (error) => error instanceof TowlineError && error.status === 401);
for await (const run of client.runs.list({ state: "running", limit: 10 })) console.log(run satisfies Run);
await client.approvals.approve("id", { arguments: { command: "true" }, notes: "edited" });

// @ts-expect-error There is no such event.
client.on("agent-update", () => undefined);
// @ts-expect-error An agent has no such state.
client.on("agent-status", ({ state }) => state === "blocked");
// @ts-expect-error A run needs a command.
await client.runs.start({ cwd: "/" });
// @ts-expect-error A run has no such state.
client.runs.list({ state: "pending" });
