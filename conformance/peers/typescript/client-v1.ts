import assert from "node:assert/strict";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import type { Transport } from "@modelcontextprotocol/sdk/shared/transport.js";
import { ElicitRequestSchema } from "@modelcontextprotocol/sdk/types.js";
import { ANSWER, check, INFO, Text } from "./contract.ts";

const [version, target, ...args] = process.argv.slice(2);
const transport: Transport = target.startsWith("http://")
  ? new StreamableHTTPClientTransport(new URL(target))
  : new StdioClientTransport({ command: target, args });

// This client tells the version only to its transport.
let negotiated: string | undefined;
const setVersion = transport.setProtocolVersion?.bind(transport);
transport.setProtocolVersion = (chosen: string): void => {
  negotiated = chosen;
  setVersion?.(chosen);
};

const client = new Client(INFO, { capabilities: { elicitation: { form: {} } } });
client.setRequestHandler(ElicitRequestSchema, () => ANSWER);
await client.connect(transport);

assert.equal(negotiated, version);
await check({
  capabilities: client.getServerCapabilities(),
  listTools: () => client.listTools(),
  request: (method, params) => client.request({ method, params }, Text),
  welcome: (_meta, onprogress) => client.callTool({ name: "welcome", _meta }, undefined, { onprogress }),
});
await client.close();
