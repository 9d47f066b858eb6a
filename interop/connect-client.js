// The official client, which launches a stdio server and uses what
// server-everything offers. It prints a line for each thing that worked.
//
//   node connect-client.js COMMAND ARG...
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { CreateMessageRequestSchema, ElicitRequestSchema } from "@modelcontextprotocol/sdk/types.js";

const [command, ...args] = process.argv.slice(2);
const client = new Client({ name: "interop", version: "1" }, { capabilities: { sampling: {}, elicitation: {} } });
client.setRequestHandler(CreateMessageRequestSchema, () => ({
  model: "none",
  role: "assistant",
  content: { type: "text", text: "a sampled answer" },
}));
client.setRequestHandler(ElicitRequestSchema, () => ({ action: "decline" }));
await client.connect(new StdioClientTransport({ command, args }));

async function call(name, input = {}, options = {}) {
  const result = await client.callTool({ name, arguments: input }, undefined, options);
  return result.content.map((part) => part.text).join(" ");
}

console.log("instructions:", client.getInstructions()?.length > 0);
console.log("echo:", await call("echo", { message: "héllo" }));

const { tools } = await client.listTools();
console.log("listed:", ["echo", "get-env"].filter((name) => tools.some((tool) => tool.name === name)).join(" "));
console.log("denied:", await call("get-env").catch((error) => `${error.code} ${error.data.reason}`));

// The SDK may drop the last step, when it is read together with the result.
let steps = 0;
await call("trigger-long-running-operation", { duration: 0.6, steps: 6 }, { onprogress: () => steps++ });
console.log("progress:", steps > 0);

const abort = new AbortController();
const options = { signal: abort.signal, onprogress: () => abort.abort() };
const long = call("trigger-long-running-operation", { duration: 600, steps: 6000 }, options);
console.log("cancelled:", await long.then(() => false, () => true));

console.log("sampling:", (await call("trigger-sampling-request", { prompt: "?" })).includes("a sampled answer"));
console.log("elicitation:", (await call("trigger-elicitation-request")).includes("decline"));
console.log("prompt:", (await client.getPrompt({ name: "simple-prompt" })).messages.length > 0);
console.log("resources:", (await client.listResources()).resources.length > 0);
await client.close();
