import { randomUUID } from "node:crypto";
import { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js";
import { StdioServerTransport } from "@modelcontextprotocol/sdk/server/stdio.js";
import { StreamableHTTPServerTransport } from "@modelcontextprotocol/sdk/server/streamableHttp.js";
import { z } from "zod";
import { EXTENSIONS, greeting, INFO, listen, QUESTION, SHOUT, shout, Text } from "./contract.ts";

function build(): McpServer {
  const mcp = new McpServer(INFO, { capabilities: EXTENSIONS });
  const Shout = z.object({ method: z.literal(SHOUT), params: Text });
  mcp.server.setRequestHandler(Shout, ({ params }, { _meta }) => shout(params.text, _meta));
  mcp.registerTool("welcome", {}, async ({ _meta, requestId, sendNotification }) => {
    await sendNotification({ method: "notifications/progress", params: { progressToken: _meta!.progressToken!, progress: 1, total: 1 } });
    const answer = await mcp.server.elicitInput(QUESTION, { relatedRequestId: requestId });
    return greeting(answer.content?.name, _meta);
  });
  return mcp;
}

if (process.argv.includes("--http")) {
  const sessions = new Map<unknown, StreamableHTTPServerTransport>();
  listen(async (request, response) => {
    const known = sessions.get(request.headers["mcp-session-id"]);
    const transport: StreamableHTTPServerTransport = known ?? new StreamableHTTPServerTransport({
      sessionIdGenerator: randomUUID,
      onsessioninitialized: (id) => void sessions.set(id, transport),
    });
    if (!known) await build().connect(transport);
    await transport.handleRequest(request, response);
  });
} else {
  await build().connect(new StdioServerTransport());
}
