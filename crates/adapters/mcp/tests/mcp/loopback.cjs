// The reference server listens on every interface. This confines it to loopback, and prints the
// port. `LOOPBACK_PORT` is 0 for any free one.
const { Server } = require("node:net");
const listen = Server.prototype.listen;
Server.prototype.listen = function () {
  const report = () => console.log(`port ${this.address().port}`);
  return listen.call(this, Number(process.env.LOOPBACK_PORT), "127.0.0.1", report);
};
