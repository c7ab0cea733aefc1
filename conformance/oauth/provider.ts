// `oidc-provider` on loopback. It prints its issuer, and then a line for each token that it gives.
import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { text } from "node:stream/consumers";
import Provider from "oidc-provider";
import { signIn } from "./browser.ts";

const [lifetime, opaqueResource] = process.argv.slice(2);
const server = createServer().listen(0, "127.0.0.1");
await once(server, "listening");
const issuer = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;

const provider = new Provider(issuer, {
  clients: [{ client_id: "proxy", client_secret: process.env.INTROSPECTION_SECRET, grant_types: [], response_types: [], redirect_uris: [] }],
  scopes: ["openid", "offline_access", "account:read", "jobs:run"],
  // By default a client is held to the scopes that it names when it registers, and could not step up.
  extraClientMetadata: { properties: ["scope"], validator: (_, __, ___, metadata) => void delete metadata.scope },
  features: {
    registration: { enabled: true },
    introspection: { enabled: true, allowedPolicy: (_, client) => client.clientId === "proxy" },
    resourceIndicators: {
      getResourceServerInfo: (_, resource) => ({
        scope: "account:read jobs:run",
        accessTokenFormat: resource === opaqueResource ? "opaque" : "jwt",
      }),
    },
  },
  issueRefreshToken: (_, client) => client.grantTypeAllowed("refresh_token"),
  ttl: {
    // Only the token from the step-up is short-lived, so each client has one token to refresh.
    AccessToken: (context, token) =>
      token.scopes.has("jobs:run") && context.oidc.params?.grant_type === "authorization_code" ? Number(lifetime) : 600,
  },
});
provider.on("grant.success", ({ oidc }) => {
  const scopes = [...(oidc.entities.AccessToken?.scopes ?? [])].sort();
  console.log(["grant", oidc.client?.clientName, oidc.params?.grant_type, ...scopes].join(" "));
});
provider.on("grant.error", (_, error) => console.log("refused", error));
provider.on("registration_create.error", (_, error) => console.log("refused", error));

const respond = provider.callback();
server.on("request", async (request, response) => {
  if (request.url !== "/browse") return respond(request, response);
  try {
    response.end(await signIn(issuer, await text(request)));
  } catch (error) {
    console.log("refused", error);
    response.writeHead(500).end();
  }
});
console.log(`issuer ${issuer}`);
