// Starts @modelcontextprotocol/server-everything like the other servers here.

import { Server, type AddressInfo } from "node:net";

const isHttp = process.argv.includes("--http");
if (isHttp) {
  // Left to itself it listens on a fixed port of every interface, and logs to standard output.
  const listen = Server.prototype.listen as (this: Server, port: number, host: string, ready: () => void) => Server;
  Server.prototype.listen = function (this: Server): Server {
    const announce = (): boolean => process.stdout.write(`http://127.0.0.1:${(this.address() as AddressInfo).port}/mcp\n`);
    return listen.call(this, 0, "127.0.0.1", announce);
  };
  console.log = (): void => {};
}
await import(`@modelcontextprotocol/server-everything/dist/transports/${isHttp ? "streamableHttp" : "stdio"}.js`);
