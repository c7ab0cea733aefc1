import { randomUUID } from "node:crypto";
import { toNodeHandler } from "@modelcontextprotocol/node";
import {
  acceptedContent, createMcpHandler, inputRequired, isLegacyRequest, McpServer, WebStandardStreamableHTTPServerTransport,
} from "@modelcontextprotocol/server";
import { serveStdio } from "@modelcontextprotocol/server/stdio";
import { EXTENSIONS, greeting, INFO, listen, QUESTION, SHOUT, shout, Text } from "./contract.ts";

function build(): McpServer {
  const mcp = new McpServer(INFO, { capabilities: EXTENSIONS });
  mcp.server.setRequestHandler(SHOUT, { params: Text, result: Text }, ({ text }, { mcpReq }) => shout(text, mcpReq._meta));
  mcp.registerTool("welcome", {}, async ({ mcpReq }) => {
    const progressToken = mcpReq._meta?.progressToken;
    await mcpReq.notify({ method: "notifications/progress", params: { progressToken, progress: 1, total: 1 } });
    const answer = acceptedContent(mcpReq.inputResponses, "who");
    if (!answer) return inputRequired({ inputRequests: { who: inputRequired.elicit(QUESTION) } });
    return greeting(answer.name, mcpReq._meta);
  });
  return mcp;
}

const stateless = createMcpHandler(build);
const sessions = new Map<string | null, WebStandardStreamableHTTPServerTransport>();

// `createMcpHandler` alone would serve a handshake client without a session, and so without elicitation.
async function fetch(request: Request): Promise<Response> {
  if (!(await isLegacyRequest(request))) return stateless.fetch(request);
  const known = sessions.get(request.headers.get("mcp-session-id"));
  if (known) return known.handleRequest(request);
  const transport: WebStandardStreamableHTTPServerTransport = new WebStandardStreamableHTTPServerTransport({
    sessionIdGenerator: randomUUID,
    onsessioninitialized: (id) => void sessions.set(id, transport),
  });
  await build().connect(transport);
  return transport.handleRequest(request);
}

if (process.argv.includes("--http")) listen(toNodeHandler({ fetch }));
else serveStdio(build);
