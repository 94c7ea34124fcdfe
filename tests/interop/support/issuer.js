// An issuer of tokens on loopback, with the metadata and the token endpoint that OAuth clients use.

import { createHmac, generateKeyPairSync, sign } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";

/** @import { KeyObject } from "node:crypto" */
/** @import { AddressInfo } from "node:net" */
/** @import { TestContext } from "node:test" */

/** @typedef {{alg: string, kid?: string, key: KeyObject | string, jwk?: object}} Signer */

/** @param {number} seconds */
export const inSeconds = (seconds) => Math.floor(Date.now() / 1000) + seconds;

/**
 * @param {Signer} signer A string is a secret, and the empty one leaves the token unsigned.
 * @param {object} claims
 */
export function token({ alg, kid, key }, claims) {
  const parts = [
    { alg, kid },
    { sub: "first", exp: inSeconds(600), ...claims },
  ];
  const body = parts.map((part) => Buffer.from(JSON.stringify(part)).toString("base64url")).join(".");
  if (key === "") return `${body}.`;
  const signature =
    typeof key === "string"
      ? createHmac(`sha${alg.slice(2)}`, key)
          .update(body)
          .digest()
      : sign("sha256", Buffer.from(body), { key, dsaEncoding: "ieee-p1363" });
  return `${body}.${signature.toString("base64url")}`;
}

/**
 * @param {"RS256" | "ES256"} alg
 * @param {string} kid
 */
export function newSigner(alg, kid) {
  const { publicKey, privateKey } =
    alg === "RS256"
      ? generateKeyPairSync("rsa", { modulusLength: 2048 })
      : generateKeyPairSync("ec", { namedCurve: "P-256" });
  return {
    alg,
    kid,
    key: privateKey,
    publicKey,
    jwk: { ...publicKey.export({ format: "jwk" }), kid, alg, use: "sig" },
  };
}

/** @param {TestContext} t */
export async function startIssuer(t) {
  const issuer = { url: "", /** @type {Signer[]} */ signers: [newSigner("RS256", "one")], isDown: false };
  const server = createServer(async (request, response) => {
    const { url, signers } = issuer;
    const form = new URLSearchParams(await text(request));
    const claims = { iss: url, aud: form.get("resource"), scope: form.get("scope") };
    /** @type {Record<string, () => object>} */
    const routes = {
      "/.well-known/oauth-authorization-server": () => ({
        issuer: url,
        jwks_uri: `${url}/keys`,
        authorization_endpoint: `${url}/authorize`,
        token_endpoint: `${url}/token`,
        response_types_supported: ["code"],
      }),
      "/keys": () => ({ keys: [{ kty: "unheard-of" }, ...signers.map(({ jwk }) => jwk)] }),
      "/token": () => ({ token_type: "Bearer", access_token: signers[0] && token(signers[0], claims) }),
    };
    const answer = issuer.isDown ? undefined : routes[request.url ?? ""]?.();
    response.writeHead(answer ? 200 : 404, { "content-type": "application/json" }).end(JSON.stringify(answer ?? {}));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  t.after(() => server.close().closeAllConnections());
  issuer.url = `http://127.0.0.1:${/** @type {AddressInfo} */ (server.address()).port}`;
  return issuer;
}
