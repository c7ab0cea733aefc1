// A host with roots, sampling and elicitation, on either generation of the SDK. See ../../proxy/differential/README.md.

import { once } from "node:events";

const [generation, root, script, target, ...args] = process.argv.slice(2);
const calls = JSON.parse(script) as { name: string; arguments: Record<string, unknown> }[];

const INFO = { name: "typescript-host", version: generation };
const capabilities = { roots: { listChanged: true }, sampling: {}, elicitation: { form: {} } };
const roots = () => ({ roots: [{ uri: root }] });
const sample = () => ({ role: "assistant" as const, model: "none", content: { type: "text" as const, text: "Sampled" } });
const elicit = () => ({ action: "accept" as const, content: { name: "Zoë" } });
const progress = { onprogress: (): void => {} };

/** The part of a client that is the same in both generations, and its way to call a tool. */
interface Host {
  client: {
    getServerCapabilities(): { resources?: object; prompts?: object } | undefined;
    listTools(): Promise<unknown>;
    listPrompts(): Promise<unknown>;
    listResources(): Promise<unknown>;
    close(): Promise<void>;
  };
  call(params: (typeof calls)[number]): Promise<unknown>;
}

async function first(): Promise<Host> {
  const { Client } = await import("@modelcontextprotocol/sdk/client/index.js");
  const { SSEClientTransport } = await import("@modelcontextprotocol/sdk/client/sse.js");
  const { StdioClientTransport } = await import("@modelcontextprotocol/sdk/client/stdio.js");
  const { StreamableHTTPClientTransport } = await import("@modelcontextprotocol/sdk/client/streamableHttp.js");
  const types = await import("@modelcontextprotocol/sdk/types.js");
  const client = new Client(INFO, { capabilities });
  client.setRequestHandler(types.ListRootsRequestSchema, roots);
  client.setRequestHandler(types.CreateMessageRequestSchema, sample);
  client.setRequestHandler(types.ElicitRequestSchema, elicit);
  const Http = target.endsWith("/sse") ? SSEClientTransport : StreamableHTTPClientTransport;
  await client.connect(target.startsWith("http://") ? new Http(new URL(target)) : new StdioClientTransport({ command: target, args }));
  return { client, call: (params) => client.callTool(params, undefined, progress) };
}

async function second(): Promise<Host> {
  const { Client, SSEClientTransport, StreamableHTTPClientTransport } = await import("@modelcontextprotocol/client");
  const { StdioClientTransport } = await import("@modelcontextprotocol/client/stdio");
  const client = new Client(INFO, { capabilities, versionNegotiation: { mode: "auto" } });
  client.setRequestHandler("roots/list", roots);
  client.setRequestHandler("sampling/createMessage", sample);
  client.setRequestHandler("elicitation/create", elicit);
  const Http = target.endsWith("/sse") ? SSEClientTransport : StreamableHTTPClientTransport;
  await client.connect(target.startsWith("http://") ? new Http(new URL(target)) : new StdioClientTransport({ command: target, args }));
  return { client, call: (params) => client.callTool(params, progress) };
}

const { client, call } = await (generation === "1" ? first() : second());
const proceed = (step: string): Promise<unknown> => {
  console.log(step);
  return once(process.stdin, "data");
};
await client.listTools();
if (client.getServerCapabilities()?.prompts) await client.listPrompts();
if (client.getServerCapabilities()?.resources) await client.listResources();
await proceed("listed");
for (const params of calls) {
  await call(params).catch((error: unknown) => console.error(String(error)));
}
await proceed("called");
await client.close();
process.exit();
