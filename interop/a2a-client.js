// Uses the agent of a2a-agent.js through ardgate, with the official A2A client,
// in each version and transport. It fails if a request would go around the gate.
//
//   ARDGATE_TOKEN=… node a2a-client.js http://127.0.0.1:8080/a2a/IDENTIFIER/
import assert from "node:assert/strict";
import { SendMessageRequest } from "@a2a-js/sdk";
import { ClientFactory, DefaultAgentCardResolver, JsonRpcTransportFactory, RestTransportFactory } from "@a2a-js/sdk/client";

const gate = process.argv[2];
let lastVersion;

function fetchImpl(url, init = {}) {
  assert.ok(String(url).startsWith(gate.slice(0, -1)), `${url} is not at the gate`);
  const headers = new Headers(init.headers);
  headers.set("Authorization", `Bearer ${process.env.ARDGATE_TOKEN}`);
  lastVersion = headers.get("A2A-Version") ?? "0.3";
  return fetch(url, { ...init, headers });
}

const options = { fetchImpl, legacyCompat: { enabled: true } };
const card = await new DefaultAgentCardResolver(options).resolve(gate);
const factory = new ClientFactory({ transports: [new JsonRpcTransportFactory(options), new RestTransportFactory(options)] });
const request = (text) =>
  SendMessageRequest.fromJSON({ message: { messageId: crypto.randomUUID(), role: "ROLE_USER", parts: [{ text }] } });

for (const offered of card.supportedInterfaces) {
  const client = await factory.createFromAgentCard({ ...card, supportedInterfaces: [offered] });

  const { id } = await client.sendMessage(request("hello"));
  const task = await client.getTask({ id });
  assert.equal(task.artifacts[0].parts[0].content.value, "echo hello");

  const events = await Array.fromAsync(client.sendMessageStream(request("again")), (event) => event.payload.$case);
  assert.deepEqual(events, ["task", "artifactUpdate", "statusUpdate"]);

  const extended = await client.getAgentCard();
  assert.equal(extended.description, "Extended");
  for (const { securitySchemes, securityRequirements } of [card, extended]) {
    assert.equal(securitySchemes.ardgate.scheme.$case, "httpAuthSecurityScheme");
    assert.deepEqual(Object.keys(securityRequirements[0].schemes), ["ardgate"]);
  }
  assert.ok(extended.supportedInterfaces.length > 0);
  for (const { url } of extended.supportedInterfaces) {
    assert.ok(url.startsWith(gate), `the extended card leads to ${url}`);
  }
  console.log(lastVersion, offered.protocolBinding);
}
