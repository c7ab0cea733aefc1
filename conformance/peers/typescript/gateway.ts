// The TypeScript SDK's client, behind the gateway that .ci/checks/gateway sets up.
import assert from "node:assert/strict";
import { copyFileSync, readFileSync } from "node:fs";
import { setTimeout } from "node:timers/promises";
import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { INFO } from "./contract.ts";

const [version, url, work, proxy] = process.argv.slice(2);
const era = version === "2026-07-28" ? { versionNegotiation: { mode: "auto" as const } } : { supportedProtocolVersions: [version] };
const client = new Client(INFO, { capabilities: { elicitation: { form: {} } }, ...era });
let questions = 0;
client.setRequestHandler("elicitation/create", ({ params }) => {
  questions += 1;
  return params.message.includes("keep") ? { action: "decline" } : { action: "accept", content: {} };
});
const headers = { Authorization: `Bearer ${process.env.ALICE_TOKEN}` };
await client.connect(new StreamableHTTPClientTransport(new URL(url), { requestInit: { headers } }));
assert.equal(client.getNegotiatedProtocolVersion(), version);

async function names(): Promise<string[]> {
  return (await client.listTools()).tools.map((tool) => tool.name);
}

async function call(name: string, args: Record<string, unknown> = {}): Promise<string> {
  const result = await client.callTool({ name, arguments: args });
  assert(!result.isError, JSON.stringify(result));
  return JSON.stringify(result.content);
}

const refused = { code: -32602 };
const listed = await names();
for (const name of ["files_write_file", "memory_read_graph", "remote_add"]) assert(listed.includes(name), name);
for (const name of ["files_move_file", "git_git_log"]) assert(!listed.includes(name), name);
assert.match(await call("remote_add", { a: 40, b: 2 }), /42/);
assert.match(await call("git_git_status", { repo_path: `${work}/srv` }), /trunk/);
await assert.rejects(call("git_git_log", { repo_path: `${work}/srv` }), refused);

const note = `${work}/srv/notes/typescript.md`;
await call("files_write_file", { path: note, content: version });
assert.equal(readFileSync(note, "utf8"), version);
await assert.rejects(call("files_write_file", { path: `${work}/srv/notes/../outside.md`, content: "" }), refused);

await call("memory_create_entities", { entities: ["keep", "drop"].map((name) => ({ name, entityType: "note", observations: [] })) });
await assert.rejects(call("memory_delete_entities", { entityNames: ["keep"] }), refused);
await call("memory_delete_entities", { entityNames: ["drop"] });
const graph = await call("memory_read_graph");
assert(questions === 2 && graph.includes("keep") && !graph.includes("drop"), graph);

copyFileSync(`${work}/stricter.toml`, `${work}/proxy.toml`);
process.kill(Number(proxy), "SIGHUP");
while ((await names()).includes("remote_add")) await setTimeout(100);
await assert.rejects(call("remote_add", { a: 1, b: 1 }), refused);
assert.match(await call("memory_read_graph"), /keep/);
await client.close();
