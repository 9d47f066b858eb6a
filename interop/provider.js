// Runs oidc-provider on a free port of loopback, and prints its issuer. Anyone may register a client, and
// whoever visits the page is signed in as "alice" and consents. An access token is a JWT for its resource.
//
//   node provider.js [CLIENT...]
//
// Each CLIENT is JSON: a client's metadata, with the "claims" to add to its tokens. For example,
//   {"client_id": "bob", "client_secret": "s", "claims": {"groups": ["finance"]}}
// gets tokens by the client credentials grant.
import { generateKeyPairSync, randomUUID } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import Provider from "oidc-provider";

console.info = console.warn = () => {}; // its notices about defaults
const server = createServer().listen(0, "127.0.0.1");
await once(server, "listening");
const issuer = `http://127.0.0.1:${server.address().port}`;

const clients = process.argv.slice(2).map((client) => JSON.parse(client));
const { privateKey } = generateKeyPairSync("rsa", { modulusLength: 2048 });
const provider = new Provider(issuer, {
  clients: clients.map(({ claims, ...metadata }) => ({
    grant_types: ["client_credentials"],
    response_types: [],
    ...metadata,
  })),
  jwks: { keys: [privateKey.export({ format: "jwk" })] },
  cookies: { keys: [randomUUID()] },
  scopes: ["openid", "offline_access", "read", "write"],
  extraTokenClaims: (_, token) => clients.find((client) => client.client_id === token.clientId)?.claims,
  features: {
    devInteractions: { enabled: false },
    registration: { enabled: true },
    clientCredentials: { enabled: true },
    resourceIndicators: {
      enabled: true,
      getResourceServerInfo: () => ({ scope: "read write", accessTokenFormat: "jwt" }),
    },
  },
});

async function consent(request, response) {
  const { params } = await provider.interactionDetails(request, response);
  const grant = new provider.Grant({ accountId: "alice", clientId: params.client_id });
  grant.addOIDCScope(params.scope ?? "");
  if (params.resource) grant.addResourceScope(params.resource, params.scope ?? "");
  const result = { login: { accountId: "alice" }, consent: { grantId: await grant.save() } };
  await provider.interactionFinished(request, response, result);
}

const serve = provider.callback();
server.on("request", (request, response) => {
  (request.url.startsWith("/interaction/") ? consent : serve)(request, response);
});
console.log(issuer);
