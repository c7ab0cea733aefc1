// The TypeScript SDK as the host of `everything`. Usage: node client.ts URL BINARY

import assert from "node:assert/strict";
import { readFile } from "node:fs/promises";
import { Client, StreamableHTTPClientTransport, type Transport } from "@modelcontextprotocol/client";
import { SkillsClient } from "@modelcontextprotocol/client/ext/skills";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";
import { APPS, assertFits } from "./schema.ts";

async function checkSkills(client: Client): Promise<void> {
  const remote = new SkillsClient(client);
  const { skills } = await remote.list();
  assert.deepEqual(skills.map((skill) => skill.frontmatter.name), ["refunds", "git-workflow"]);
  for (const skill of skills) {
    assert.deepEqual((await remote.get(skill.uri)).skill, skill);
    assert.ok(Array.isArray(skill.resources) && skill.resources.length > 1);
    for (const { uri } of skill.resources) {
      const file = await remote.read(skill, uri);
      const saved = await readFile(new URL(uri.replace("skill://", "../sample/"), import.meta.url));
      assert.ok(file.verified && saved.equals(file.bytes), uri);
    }
  }
  const { resources } = await remote.readDirectory("skill://billing/refunds/templates");
  assert.deepEqual(resources.map((child) => child.mimeType), ["inode/directory", "text/markdown"]);
  await assert.rejects(remote.get("skill://missing/SKILL.md"), { code: -32602 });
}

async function checkApps(client: Client): Promise<void> {
  const linked = (await client.listTools()).tools.filter((tool) => tool._meta?.ui);
  assert.equal(linked.length, 2);
  for (const tool of linked) assertFits("McpUiToolMeta", tool._meta?.ui);

  const uri = "ui://everything/clock";
  const listed = (await client.listResources()).resources.find((resource) => resource.uri === uri);
  for (const view of [listed, (await client.readResource({ uri })).contents[0]]) {
    assertFits("McpUiResourceMeta", view?._meta?.ui);
    assert.equal(Object.keys(view?._meta?.ui ?? {}).length, 6);
  }
}

const [url, command] = process.argv.slice(2);
const transports: Record<string, () => Transport> = {
  http: () => new StreamableHTTPClientTransport(new URL(url)),
  stdio: () => new StdioClientTransport({ command, args: ["server"] }),
};
for (const [name, transport] of Object.entries(transports)) {
  for (const mode of [{ pin: "2026-07-28" }, "legacy"] as const) {
    const capabilities = { extensions: { [APPS]: { mimeTypes: ["text/html;profile=mcp-app"] } } };
    const client = new Client({ name: "typescript", version: "1" }, { capabilities, versionNegotiation: { mode } });
    await client.connect(transport());
    try {
      await checkSkills(client);
      await checkApps(client);
    } finally {
      await client.close();
    }
    console.log(`TypeScript client, ${name}, ${JSON.stringify(mode)}: passed`);
  }
}
