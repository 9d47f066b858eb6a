// An agent on the official A2A SDK, which speaks 1.0 and 0.3 over JSON-RPC and
// HTTP+JSON. It listens on loopback, and prints its card on one line.
import { once } from "node:events";
import express from "express";
import { AgentCard, Task, TaskArtifactUpdateEvent, TaskStatusUpdateEvent } from "@a2a-js/sdk";
import { AgentEvent, DefaultRequestHandler, InMemoryTaskStore } from "@a2a-js/sdk/server";
import { jsonRpcHandler, restHandler } from "@a2a-js/sdk/server/express";

const app = express();
const server = app.listen(0, "127.0.0.1");
await once(server, "listening");
const base = `http://127.0.0.1:${server.address().port}`;

const card = {
  name: "Echo",
  description: "Repeats what it is told",
  version: "1.0.0",
  supportedInterfaces: ["1.0", "0.3"].flatMap((protocolVersion) => [
    { url: `${base}/rpc`, protocolBinding: "JSONRPC", protocolVersion },
    { url: `${base}/rest`, protocolBinding: "HTTP+JSON", protocolVersion },
  ]),
  capabilities: { streaming: true, extendedAgentCard: true },
  defaultInputModes: ["text/plain"],
  defaultOutputModes: ["text/plain"],
  skills: [],
};

const executor = {
  async execute({ taskId, contextId, userMessage }, bus) {
    const artifact = { artifactId: "echo", parts: [{ text: `echo ${userMessage.parts[0].content.value}` }] };
    const completed = { state: "TASK_STATE_COMPLETED" };
    bus.publish(AgentEvent.task(Task.fromJSON({ id: taskId, contextId, status: { state: "TASK_STATE_WORKING" } })));
    bus.publish(AgentEvent.artifactUpdate(TaskArtifactUpdateEvent.fromJSON({ taskId, contextId, artifact })));
    bus.publish(AgentEvent.statusUpdate(TaskStatusUpdateEvent.fromJSON({ taskId, contextId, status: completed })));
    bus.finished();
  },
  async cancelTask() {},
};

const extendedCard = async () => AgentCard.fromJSON({ ...card, description: "Extended" });
const options = {
  requestHandler: new DefaultRequestHandler(
    AgentCard.fromJSON(card), new InMemoryTaskStore(), executor, undefined, undefined, undefined, extendedCard,
  ),
  userBuilder: async () => ({ isAuthenticated: true, userName: "gate" }),
  legacyCompat: { enabled: true },
};
app.use("/rpc", jsonRpcHandler(options));
app.use("/rest", restHandler(options));
console.log(JSON.stringify(card));
