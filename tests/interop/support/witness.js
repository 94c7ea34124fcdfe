// An MCP server whose tool `tell` answers with what reached it, and fails if the argument `fail` is "tool" or
// "protocol". As a program, it serves on stdio.

import { Server } from "@modelcontextprotocol/sdk/server/index.js";
import { StdioServerTransport } from "@modelcontextprotocol/sdk/server/stdio.js";
import { CallToolRequestSchema, ListToolsRequestSchema } from "@modelcontextprotocol/sdk/types.js";

export function createWitness() {
  const server = new Server({ name: "witness", version: "1" }, { capabilities: { tools: {} } });
  server.setRequestHandler(ListToolsRequestSchema, () => ({
    tools: [{ name: "tell", inputSchema: { type: "object" }, annotations: { readOnlyHint: true } }],
  }));
  server.setRequestHandler(CallToolRequestSchema, ({ params }, { requestInfo }) => {
    const seen = { meta: params._meta, arguments: params.arguments, headers: requestInfo?.headers };
    if (params.arguments?.fail === "protocol") throw new Error(JSON.stringify(seen));
    return { content: [{ type: "text", text: JSON.stringify(seen) }], isError: params.arguments?.fail === "tool" };
  });
  return server;
}

if (import.meta.main) await createWitness().connect(new StdioServerTransport());
