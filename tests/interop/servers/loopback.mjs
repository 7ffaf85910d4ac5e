// Preloaded into a server that would listen on every interface: it takes a free loopback port, and prints its URL.

import { Server } from "node:http";

const { listen } = Server.prototype;
Server.prototype.listen = function () {
  return listen.call(this, 0, "127.0.0.1", () => console.log(`http://127.0.0.1:${this.address().port}`));
};
