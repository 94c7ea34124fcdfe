// Loaded into the conformance suite, whose scenario servers would otherwise listen on every interface.

import assert from "node:assert/strict";
import dns from "node:dns";
import { Server } from "node:net";
import { mock } from "node:test";

const LOOPBACK = "127.0.0.1";

/**
 * The suite reads its port as soon as `listen` returns. Given a host, Node binds only after looking it up.
 * @param {string} address
 * @param {unknown} _options
 * @param {(error: null, found: dns.LookupAddress[]) => void} done
 */
function lookUpAtOnce(address, _options, done) {
  done(null, [{ address, family: 4 }]);
}

Server.prototype.listen = new Proxy(Server.prototype.listen, {
  apply(listen, server, [port, ...rest]) {
    const lookup = mock.method(dns, "lookup", lookUpAtOnce);
    try {
      Reflect.apply(listen, server, [port, LOOPBACK, ...rest.filter((argument) => typeof argument === "function")]);
    } finally {
      lookup.mock.restore();
    }
    assert.equal(server.address()?.address, LOOPBACK);
    return server;
  },
});
