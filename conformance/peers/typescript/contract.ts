// What the peers on both generations of the TypeScript SDK share. See ../README.md.

import assert from "node:assert/strict";
import { createServer, type RequestListener } from "node:http";
import type { AddressInfo } from "node:net";
import { z } from "zod";

export const EXTENSION = "com.example/peers";
export const SHOUT = "com.example/shout";
export const INFO = { name: "typescript-peer", version: "1" };
export const EXTENSIONS = { extensions: { [EXTENSION]: {} } };
export const Text = z.looseObject({ text: z.string() });
export const QUESTION = {
  message: "Who is there?",
  requestedSchema: { type: "object" as const, properties: { name: { type: "string" as const } }, required: ["name"] },
};
export const ANSWER = { action: "accept" as const, content: { name: "Zoë" } };

const TRACE = "com.example/trace";
const META = { [TRACE]: { spans: [1, 2.5, "世界"], parent: null } };

type Json = Record<string, unknown>;

export function shout(text: string, meta: Json | undefined): z.infer<typeof Text> {
  return { text: text.toUpperCase(), _meta: { [TRACE]: meta?.[TRACE] } };
}

export function greeting(name: unknown, meta: Json | undefined): { content: { type: "text"; text: string }[]; _meta: Json } {
  return { content: [{ type: "text", text: `Hello, ${name}!` }], _meta: { [TRACE]: meta?.[TRACE] } };
}

export function listen(handler: RequestListener): void {
  const http = createServer(handler);
  http.listen(0, "127.0.0.1", () => console.log(`http://127.0.0.1:${(http.address() as AddressInfo).port}/mcp`));
}

/** The calls in which the two generations' clients differ. */
export interface Connection {
  capabilities: Json | undefined;
  listTools(): Promise<{ tools: { name: string }[] }>;
  request(method: string, params: Json): Promise<Json>;
  welcome(_meta: Json, onprogress: (update: { progress: number }) => void): Promise<Json>;
}

export async function check(connection: Connection): Promise<void> {
  assert.deepEqual((connection.capabilities?.extensions as Json)[EXTENSION], {});
  assert.ok((await connection.listTools()).tools.some((tool) => tool.name === "welcome"));

  const shouted = await connection.request(SHOUT, { text: "héllo", _meta: META });
  assert.equal(shouted.text, "HÉLLO");
  assert.deepEqual((shouted._meta as Json)[TRACE], META[TRACE]);

  const progress: number[] = [];
  const greeted = await connection.welcome(META, (update) => progress.push(update.progress));
  assert.deepEqual(greeted.content, [{ type: "text", text: "Hello, Zoë!" }]);
  assert.deepEqual((greeted._meta as Json)[TRACE], META[TRACE]);
  assert.ok(progress.includes(1), "no progress was reported");

  // On 2026-07-28 the error comes with HTTP 404, and the 2.x client then gives only the body's text.
  await assert.rejects(
    connection.request("com.example/unknown", {}),
    (error: Error & { code: unknown }) => error.code === -32601 || error.message.includes('"code":-32601'),
  );
}
