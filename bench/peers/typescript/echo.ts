// The `echo` tool on the TypeScript SDK.

import { createServer } from "node:http";
import { toNodeHandler } from "@modelcontextprotocol/node";
import { createMcpHandler, McpServer } from "@modelcontextprotocol/server";
import { serveStdio } from "@modelcontextprotocol/server/stdio";
import * as z from "zod";

const record = z.object({
  id: z.int(),
  name: z.string(),
  tags: z.array(z.string()),
  pos: z.object({ x: z.number(), y: z.number() }),
  ok: z.boolean(),
});

// Built once, because over HTTP the SDK makes a server for each request.
const inputSchema = z.object({ text: z.string(), data: z.array(record).optional() });

function echoServer(): McpServer {
  const server = new McpServer({ name: "echo", version: "1" });
  server.registerTool("echo", { inputSchema }, ({ text, data }) => ({
    content: [{ type: "text", text: data ? `${text}:${data.length}` : text }],
  }));
  return server;
}

const [transport, address] = process.argv.slice(2);
if (transport === "stdio") {
  serveStdio(echoServer);
} else if (transport === "http" && address) {
  const { hostname, port } = new URL(`http://${address}`);
  const handle = toNodeHandler(createMcpHandler(echoServer));
  createServer((request, response) => void handle(request, response)).listen(Number(port), hostname);
} else {
  console.error("usage: echo.ts <stdio | http HOST:PORT>");
  process.exit(2);
}
