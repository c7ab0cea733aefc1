// What the scripts that call the Rust server share.

import { once } from "node:events";
import type { RequestListener } from "node:http";
import { createServer } from "node:https";
import type { AddressInfo } from "node:net";
import { Client, StreamableHTTPClientTransport, type ClientExtension } from "@modelcontextprotocol/client";
import * as z from "zod";

/** Serves HTTPS on loopback with the certificate that the Rust server trusts, and gives its URL. */
export async function endpoint(listener: RequestListener): Promise<string> {
  const server = createServer({ cert: process.env.CERTIFICATE, key: process.env.KEY }, listener);
  await once(server.listen(0, "127.0.0.1"), "listening");
  return `https://127.0.0.1:${(server.address() as AddressInfo).port}/hook`;
}

export async function connect(extensions: ClientExtension[]): Promise<Client> {
  const client = new Client({ name: "typescript", version: "1" }, { extensions, versionNegotiation: { mode: { pin: "2026-07-28" } } });
  const requestInit = { headers: { authorization: "Bearer alice" } };
  await client.connect(new StreamableHTTPClientTransport(new URL(process.env.URL ?? ""), { requestInit }));
  return client;
}

/** Has the server emit an incident, or change the caller's permission. */
export async function act(client: Client, params: { service: string; title: string } | { revoked: boolean }): Promise<void> {
  await client.request({ method: "test/act", params }, z.object({}));
}
