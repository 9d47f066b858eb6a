// Runs server-everything on a free port of loopback, and prints that port.
// Left to itself it would listen on every interface.
//
//   node everything.js streamableHttp|sse
import { Server } from "node:net";

const listen = Server.prototype.listen;
Server.prototype.listen = function () {
  return listen.call(this, 0, "127.0.0.1", () => process.stdout.write(`${this.address().port}\n`));
};
console.log = console.error = () => {};

await import(`@modelcontextprotocol/server-everything/dist/transports/${process.argv[2]}.js`);
