// Uses server-everything through ardgate, with the official MCP client. Without
// ARDGATE_TOKEN it finds the gate's issuer, registers there, and signs in.
//
//   node gateway-client.js http://127.0.0.1:8080/mcp/IDENTIFIER
import assert from "node:assert/strict";
import { UnauthorizedError } from "@modelcontextprotocol/sdk/client/auth.js";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";

const gate = new URL(process.argv[2]);
const redirectUrl = "http://127.0.0.1/callback";

// browse follows the pages of provider.js as a browser would, up to the code.
async function browse(url) {
  const cookies = new Map();
  while (!url.href.startsWith(redirectUrl)) {
    const response = await fetch(url, { redirect: "manual", headers: { cookie: [...cookies.values()].join("; ") } });
    assert.ok(response.headers.has("location"), await response.text());
    for (const cookie of response.headers.getSetCookie()) cookies.set(cookie.split("=")[0], cookie.split(";")[0]);
    url = new URL(response.headers.get("location"), url);
  }
  assert.ok(url.searchParams.has("code"), url.search);
  return url.searchParams.get("code");
}

async function signIn() {
  const saved = {};
  const authProvider = {
    redirectUrl,
    clientMetadata: { redirect_uris: [redirectUrl], token_endpoint_auth_method: "none" },
    clientInformation: () => saved.client,
    saveClientInformation: (client) => (saved.client = client),
    tokens: () => saved.tokens,
    saveTokens: (tokens) => (saved.tokens = tokens),
    codeVerifier: () => saved.verifier,
    saveCodeVerifier: (verifier) => (saved.verifier = verifier),
    redirectToAuthorization: async (url) => (saved.code = await browse(url)),
  };
  const transport = new StreamableHTTPClientTransport(gate, { authProvider });
  await assert.rejects(new Client({ name: "interop", version: "1" }).connect(transport), UnauthorizedError);
  await transport.finishAuth(saved.code);
  console.log("signed in");
  return { authProvider };
}

const token = process.env.ARDGATE_TOKEN;
const options = token ? { requestInit: { headers: { Authorization: `Bearer ${token}` } } } : await signIn();
const transport = new StreamableHTTPClientTransport(gate, options);
const client = new Client({ name: "interop", version: "1" });
await client.connect(transport);

const { tools } = await client.listTools();
for (const name of ["echo", "get-env"]) console.log(`lists ${name}:`, tools.some((tool) => tool.name === name));

const echo = await client.callTool({ name: "echo", arguments: { message: "hello" } });
console.log(echo.content[0].text);

let steps = 0;
const slow = { name: "trigger-long-running-operation", arguments: { duration: 0.2, steps: 2 } };
await client.callTool(slow, undefined, { onprogress: () => steps++ });
console.log("has progress:", steps > 0);

await transport.terminateSession();
await client.close();
