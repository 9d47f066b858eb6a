// Uses server-everything through ardgate, with the official MCP client.
//
//   ARDGATE_TOKEN=… node gateway-client.js http://127.0.0.1:8080/mcp/IDENTIFIER
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";

const requestInit = { headers: { Authorization: `Bearer ${process.env.ARDGATE_TOKEN}` } };
const transport = new StreamableHTTPClientTransport(new URL(process.argv[2]), { requestInit });
const client = new Client({ name: "interop", version: "1" });
await client.connect(transport);

const { tools } = await client.listTools();
console.log("lists echo:", tools.some((tool) => tool.name === "echo"));

const echo = await client.callTool({ name: "echo", arguments: { message: "hello" } });
console.log(echo.content[0].text);

let steps = 0;
const slow = { name: "trigger-long-running-operation", arguments: { duration: 0.2, steps: 2 } };
await client.callTool(slow, undefined, { onprogress: () => steps++ });
console.log("has progress:", steps > 0);

await transport.terminateSession();
await client.close();
