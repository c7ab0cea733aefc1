// The TypeScript SDK lists and verifies skills whose frontmatter and layout hosts tend to disagree on.
// Usage: node frontmatter.ts PROXY UPSTREAM...

import assert from "node:assert/strict";
import { mkdir, mkdtemp, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { Client } from "@modelcontextprotocol/client";
import { SkillsClient } from "@modelcontextprotocol/client/ext/skills";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";

const scalars = ["010", "0b11", "0o17", "-0x1F", "1_000", "+.5", "1e3", "5.", "inf", "yes", "2026-01-26", "~", "12:30"];
const fields = [
  ...scalars.map((scalar) => `x: ${scalar}`),
  "w: &w [1, {a: b}]\nx: *w",
  "x: !!str 010",
  'x: "one\n  two"',
  "x: [\n  a,\n  b\n  ]",
  "x: [Read, Bash(git:*), a: b]",
  "x: {a, b: }",
  "x: |2\n    a",
  "x: >+\n  a\n\n   b\n",
  "x:\n  1: a\n  true: b",
  "'x' : a",
  "? x\n: a",
  "x: a\u2028b\tc",
  "x:\n- a\n- - b\n  - c: d",
];

const folder = await mkdtemp(join(tmpdir(), "skills-"));
async function write(path: string, text: string): Promise<void> {
  await mkdir(dirname(join(folder, path)), { recursive: true });
  await writeFile(join(folder, path), text);
}
await write("proxy.toml", 'layer = [{ use = "skills", folder = "skills" }]');
await write("skills/返金/SKILL.md", "---\nname: 返金\ndescription: d\n---\n");
for (const [index, field] of fields.entries()) {
  await write(`skills/.curated/s${index}/SKILL.md`, `---\nname: s${index}\ndescription: d\n${field}\n---\nBody\n`);
  await write(`skills/.curated/s${index}/assets/.env.example`, "KEY=\n");
}

const [command, ...upstream] = process.argv.slice(2);
const args = ["proxy", "--config", join(folder, "proxy.toml"), "--", ...upstream];
const client = new Client({ name: "typescript", version: "1" });
try {
  await client.connect(new StdioClientTransport({ command, args }));
  const remote = new SkillsClient(client);
  const { skills } = await remote.list();
  assert.equal(skills.length, fields.length);
  for (const skill of skills) {
    for (const path of ["SKILL.md", "assets/.env.example"]) {
      assert.ok((await remote.read(skill, path)).verified, skill.uri);
    }
  }
  console.log(`TypeScript client, ${skills.length} kinds of frontmatter: passed`);
} finally {
  await client.close();
  await rm(folder, { recursive: true });
}
