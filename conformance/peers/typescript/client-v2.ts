import assert from "node:assert/strict";
import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";
import { ANSWER, check, INFO, Text } from "./contract.ts";

const [version, target, ...args] = process.argv.slice(2);
const era = version === "2026-07-28" ? { versionNegotiation: { mode: "auto" as const } } : { supportedProtocolVersions: [version] };
const client = new Client(INFO, { capabilities: { elicitation: { form: {} } }, ...era });
client.setRequestHandler("elicitation/create", () => ANSWER);
await client.connect(
  target.startsWith("http://") ? new StreamableHTTPClientTransport(new URL(target)) : new StdioClientTransport({ command: target, args }),
);

assert.equal(client.getNegotiatedProtocolVersion(), version);
await check({
  capabilities: client.getServerCapabilities(),
  listTools: () => client.listTools(),
  request: (method, params) => client.request({ method, params }, Text),
  welcome: (_meta, onprogress) => client.callTool({ name: "welcome", _meta }, { onprogress }),
});
await client.close();
