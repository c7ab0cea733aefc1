// A server on the TypeScript SDK: `node server.ts http|stdio RECEIVER_ORIGIN`. Over HTTP it prints its URL.

import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { toNodeHandler } from "@modelcontextprotocol/node";
import { createMcpHandler, McpServer } from "@modelcontextprotocol/server";
import { EventsError, EventsExtension } from "@modelcontextprotocol/server/ext/events";
import { nodeWebhookSender } from "@modelcontextprotocol/server/ext/events/node";
import { serveStdio } from "@modelcontextprotocol/server/stdio";
import * as z from "zod";

const [transport, receiver] = process.argv.slice(2);
const Incident = z.object({ service: z.string(), title: z.string() });

const events = new EventsExtension({
  webhookTtlMs: 60_000,
  webhookSender: nodeWebhookSender(),
  trustedOrigins: [receiver],
  getPrincipal: () => "alice",
  defaultNextPollMs: 20,
});
const incidents = events.registerEvent("incident", {
  emitOnly: true,
  inputSchema: z.object({ service: z.string().meta({ "x-mcp-header": "Service" }), shout: z.boolean() }),
  payloadSchema: Incident,
  match: (_, event, { service }) => event.data.service === service,
  onSubscribe(_, { service }): void {
    if (service === "secret") throw new EventsError("forbidden", "Forbidden");
  },
});

function build(): McpServer {
  const server = new McpServer({ name: "typescript", version: "1" }, { extensions: [events] });
  server.registerTool("emit", { inputSchema: Incident }, async (data) => {
    await incidents.emit({ eventId: data.title, data });
    return { content: [] };
  });
  return server;
}

if (transport === "stdio") {
  serveStdio(build, { onerror: console.error });
} else {
  const http = createServer(toNodeHandler(createMcpHandler(build)));
  http.listen(0, "127.0.0.1", () => console.log(`http://127.0.0.1:${(http.address() as AddressInfo).port}/mcp`));
}
