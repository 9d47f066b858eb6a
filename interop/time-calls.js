// Has the official client take turns between stdio servers, and prints the median
// milliseconds of a call of echo to each.
//
//   node time-calls.js '[["COMMAND", "ARG"], ...]'
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";

const warmUp = 2000, turns = 300, callsPerTurn = 50;
const servers = [];
for (const [command, ...args] of JSON.parse(process.argv[2])) {
  const client = new Client({ name: "interop", version: "1" });
  await client.connect(new StdioClientTransport({ command, args, stderr: "ignore" }));
  await client.listTools();
  servers.push({ client, times: [] });
}
for (let turn = 0; turn < turns; turn++) {
  for (const { client, times } of servers) {
    for (let call = 0; call < callsPerTurn; call++) {
      const start = performance.now();
      await client.callTool({ name: "echo", arguments: { message: "hi" } });
      times.push(performance.now() - start);
    }
  }
}
for (const { client, times } of servers) {
  const sorted = times.slice(warmUp).sort((a, b) => a - b);
  console.log(sorted[sorted.length >> 1]);
  await client.close();
}
