// The TypeScript SDK serves skills to the client of `everything`. Usage: node server.ts BINARY

import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { promisify } from "node:util";
import { toNodeHandler } from "@modelcontextprotocol/node";
import { CLIENT_CAPABILITIES_META_KEY, createMcpHandler, McpServer } from "@modelcontextprotocol/server";
import { memorySkillFiles, SkillsExtension } from "@modelcontextprotocol/server/ext/skills";
import { APPS, assertFits } from "./schema.ts";

// Two YAML parsers must agree on this frontmatter, and two URI encoders on these names.
const yaml = "version: 1.0\nreviewed: 2026-01-26\nactive: yes\nnothing: ~\nmode: 0o17\ntags: [a, 2]";
const files: Record<string, string | Uint8Array> = {
  "acme/outer/SKILL.md": `---\nname: outer\ndescription: >\n  Café\n  返金\n${yaml}\n---\nBody\n`,
  "acme/outer/50% off (new).md": "",
  "acme/outer/表/logo.png": new Uint8Array([0x89, 0, 0xff]),
  "windows/SKILL.md": "\ufeff---\r\nname: windows\r\ndescription: Saved by Notepad\r\n---\r\nBody\r\n",
};
const skills = await SkillsExtension.load(memorySkillFiles(files), { strict: true });
const handler = createMcpHandler(() => new McpServer({ name: "typescript", version: "1" }, { extensions: [skills] }));

interface Capabilities {
  extensions?: Record<string, unknown>;
}
interface Message {
  method?: string;
  params?: { capabilities?: Capabilities; _meta?: Record<string, Capabilities> };
}
const received: Message[] = [];

async function record(request: Request): Promise<Response> {
  if (request.method === "POST") received.push((await request.clone().json()) as Message);
  return handler.fetch(request);
}

const http = createServer(toNodeHandler({ fetch: record })).listen(0, "127.0.0.1");
await once(http, "listening");
const url = `http://127.0.0.1:${(http.address() as AddressInfo).port}/mcp`;

const expected = Object.entries(files).map(([path, content]) => `skill://${path} ${Buffer.byteLength(content)}`);
for (const handshake of [false, true]) {
  const env = { MCP_CONFORMANCE_SCENARIO: "sep-2640-interop", MCP_CONFORMANCE_CONTEXT: JSON.stringify({ handshake, refresh: true }) };
  const { stdout } = await promisify(execFile)(process.argv[2], ["client", url], { env, timeout: 60_000 });
  assert.deepEqual(stdout.trim().split("\n").map(decodeURIComponent).sort(), expected.sort());

  const [{ method, params }] = received.splice(0);
  assert.equal(method, handshake ? "initialize" : "server/discover");
  const declared = params?.capabilities ?? params?._meta?.[CLIENT_CAPABILITIES_META_KEY];
  assertFits("McpUiClientCapabilities", declared?.extensions?.[APPS]);
  console.log(`TypeScript server, ${method}: passed`);
}
http.close();
