// The `standardwebhooks` package verifies each kind of request that the Rust server signs.

import assert from "node:assert/strict";
import { EventEmitter, on } from "node:events";
import { text } from "node:stream/consumers";
import { generateWebhookSecret } from "@modelcontextprotocol/client/ext/events";
import { Webhook, WebhookVerificationError } from "standardwebhooks";
import * as z from "zod";
import { act, connect, endpoint } from "./harness.ts";

const emitter = new EventEmitter();
const posts = on(emitter, "post");
const url = await endpoint(async (request, response) => {
  const body = await text(request);
  emitter.emit("post", body, request.headers);
  response.end(JSON.stringify({ challenge: JSON.parse(body).challenge }));
});
const client = await connect([]);

async function subscribe(secret: string): Promise<void> {
  const params = { name: "incident", arguments: {}, delivery: { mode: "webhook", url, secret } };
  await client.request({ method: "events/subscribe", params }, z.object({}), { headers: { "mcp-name": "incident" } });
}

/** Checks that the next request has this type or event id, and is signed by each of `secrets` and no other. */
async function expectSigned(kind: string, secrets: string[]): Promise<void> {
  const [body, headers] = (await posts.next()).value as [string, Record<string, string>];
  for (const secret of secrets) {
    const message = new Webhook(secret).verify(body, headers) as { type?: string; eventId?: string };
    assert.equal(message.type ?? message.eventId, kind);
    assert.throws(() => new Webhook(secret).verify(`${body} `, headers), WebhookVerificationError);
  }
  assert.throws(() => new Webhook(generateWebhookSecret()).verify(body, headers), WebhookVerificationError);
}

const [first, second] = [generateWebhookSecret(), generateWebhookSecret()];
await subscribe(first);
await expectSigned("verification", [first]);
await act(client, { service: "db", title: "日本 🦀" });
await expectSigned("日本 🦀", [first]);
await subscribe(second);
await act(client, { service: "db", title: "rotated" });
await expectSigned("rotated", [first, second]);
await act(client, { revoked: true });
await expectSigned("terminated", [second]);
process.exit(0);
