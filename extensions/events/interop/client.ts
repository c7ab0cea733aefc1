// The TypeScript SDK's client follows the Rust server in each mode.

import assert from "node:assert/strict";
import type { RequestListener } from "node:http";
import { EventsClientExtension } from "@modelcontextprotocol/client/ext/events";
import { toNodeHandler } from "@modelcontextprotocol/node";
import { act, connect, endpoint } from "./harness.ts";

const url = await endpoint((request, response) => receive(request, response));
const events = new EventsClientExtension({ webhook: { url }, pollIntervalFloorMs: 20 });
const receive: RequestListener = toNodeHandler({ fetch: events.createWebhookHandler() });
const client = await connect([events]);

const [listed] = (await events.list()).events;
assert.deepEqual([listed.name, listed.delivery], ["incident", ["poll", "push", "webhook"]]);

for (const delivery of ["poll", "push", "webhook"] as const) {
  const wanted = { name: "incident", arguments: { service: "dβ", shout: true }, delivery };
  const live = await events.subscribe(wanted);
  const start = live.cursor;
  await act(client, { service: "web", title: `${delivery} filtered` });
  await act(client, { service: "dβ", title: `${delivery} é` });
  const { value: event } = await live[Symbol.asyncIterator]().next();
  assert.deepEqual([event.eventId, event.data], [`${delivery} é`, { service: "dβ", title: `${delivery} é`.toUpperCase() }]);
  await live.cancel();

  const gap = Promise.withResolvers<string | null>();
  const stale = await events.subscribe({ ...wanted, cursor: "of another log", onGap: gap.resolve });
  void stale[Symbol.asyncIterator]().next();
  assert.equal(typeof (await gap.promise), "string");
  await stale.cancel();

  const resumed = (await events.subscribe({ ...wanted, cursor: start }))[Symbol.asyncIterator]();
  assert.equal((await resumed.next()).value.eventId, `${delivery} é`);
  await act(client, { revoked: true });
  await assert.rejects(resumed.next(), { kind: "forbidden" });
  await act(client, { revoked: false });
  await assert.rejects(events.subscribe({ ...wanted, arguments: { shout: 1 } }), { kind: "invalidParams" });
}
process.exit(0);
