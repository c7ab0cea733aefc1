// A client on the TypeScript SDK. README.md says what it does, and gives its arguments.
import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { Client, StreamableHTTPClientTransport, UnauthorizedError } from "@modelcontextprotocol/client";
import type { OAuthClientProvider, OAuthDiscoveryState, StoredOAuthClientInformation, StoredOAuthTokens } from "@modelcontextprotocol/client";

const [name, version, url, basic, guarded, lifetime] = process.argv.slice(2);
const redirectUrl = "http://127.0.0.1/callback";
const saved: { client?: StoredOAuthClientInformation; tokens?: StoredOAuthTokens; discovery?: OAuthDiscoveryState; verifier?: string; signIn?: URL } = {};
const authProvider: OAuthClientProvider = {
  redirectUrl,
  clientMetadata: { client_name: name, redirect_uris: [redirectUrl], token_endpoint_auth_method: "none" },
  clientInformation: () => saved.client,
  saveClientInformation: (client) => void (saved.client = client),
  tokens: () => saved.tokens,
  saveTokens: (tokens) => void (saved.tokens = tokens),
  discoveryState: () => saved.discovery,
  saveDiscoveryState: (state) => void (saved.discovery = state),
  codeVerifier: () => saved.verifier ?? assert.fail("no sign-in has begun"),
  saveCodeVerifier: (verifier) => void (saved.verifier = verifier),
  redirectToAuthorization: (start) => void (saved.signIn = start),
};
const newTransport = () => new StreamableHTTPClientTransport(new URL(url), { authProvider });
let transport = newTransport();

/** The SDK fails an operation that needs the browser, and the host repeats it after the sign-in. */
async function signingIn<T>(operation: () => Promise<T>): Promise<T> {
  try {
    return await operation();
  } catch (error) {
    if (!(error instanceof UnauthorizedError) || !saved.signIn) throw error;
    const back = await fetch(new URL("/browse", saved.signIn), { method: "POST", body: saved.signIn.href });
    await transport.finishAuth(new URL(await back.text()).searchParams);
    return await operation();
  }
}

const era = version === "2026-07-28" ? { versionNegotiation: { mode: "auto" as const } } : { supportedProtocolVersions: [version] };
const client = new Client({ name, version: "1.0" }, era);
await signingIn(() => client.connect((transport = newTransport())));

async function call(tool: string): Promise<void> {
  const result = await signingIn(() => client.callTool({ name: tool }));
  assert(!result.isError && result.content.length > 0, JSON.stringify(result));
}

assert.equal(client.getNegotiatedProtocolVersion(), version);
assert((await client.listTools()).tools.some((tool) => tool.name === guarded));
await call(basic);
await call(guarded);
await sleep((Number(lifetime) + 1) * 1000);
await call(guarded);
await call(basic);
await client.close();
