// Calls a tool of every server in a client configuration, with the official MCP
// client, and prints each answer after the server's name.
//
//   node call-configured.js CONFIGURATION TOOL
import { readFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { Client } from '@modelcontextprotocol/sdk/client/index.js';
import { SSEClientTransport } from '@modelcontextprotocol/sdk/client/sse.js';
import { StdioClientTransport } from '@modelcontextprotocol/sdk/client/stdio.js';
import { StreamableHTTPClientTransport } from '@modelcontextprotocol/sdk/client/streamableHttp.js';

const transports = {
  http: ({ url }) => new StreamableHTTPClientTransport(new URL(url)),
  sse: ({ url }) => new SSEClientTransport(new URL(url)),
  // A client starts its servers in a folder of its own.
  stdio: ({ command, args }) => new StdioClientTransport({ command, args, cwd: tmpdir() }),
};

const [path, tool] = process.argv.slice(2);
const configuration = JSON.parse(readFileSync(path, 'utf8'));
for (const [name, server] of Object.entries(configuration.mcpServers ?? configuration.servers)) {
  const client = new Client({ name: 'call-configured', version: '1.0.0' });
  await client.connect(transports[server.type](server));
  const { content } = await client.callTool({ name: tool, arguments: {} });
  console.log(name, content[0].text);
  await client.close();
}
