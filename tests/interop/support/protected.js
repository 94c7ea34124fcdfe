// A remote MCP server that wants OAuth, with oidc-provider as its issuer. Both run in the test's own process.

import { once } from "node:events";
import { createServer } from "node:http";

import Provider from "oidc-provider";

import { newSigner } from "./issuer.js";
import { HANDLERS } from "./remote.js";

/** @import { IncomingMessage, Server, ServerResponse } from "node:http" */
/** @import { AddressInfo } from "node:net" */
/** @import { TestContext } from "node:test" */
/** @import { ClientMetadata } from "oidc-provider" */

const SCOPES = "tools extra";

/**
 * @param {TestContext} t
 * @param {Server} server
 */
async function listen(t, server) {
  t.after(() => server.close().closeAllConnections());
  await once(server.listen(0, "127.0.0.1"), "listening");
  return `http://127.0.0.1:${/** @type {AddressInfo} */ (server.address()).port}`;
}

/** It rotates refresh tokens, and revokes a whole sign-in when one is used twice. */
class Issuer {
  /** The person at the browser says no. */
  refuses = false;
  /** Its token endpoint answers 503. */
  isDown = false;
  /** While this is set, requests for tokens wait, unread. */
  holds = false;
  /** @type {(() => void)[]} */
  held = [];
  logins = 0;
  refreshes = 0;
  /** @type {string[]} Why it has refused requests for tokens. */
  errors = [];
  /** @type {{access_token: string, refresh_token?: string}[]} */
  issued = [];
  /** @type {string[]} */
  #grants = [];

  /**
   * @param {string} url
   * @param {{accessSeconds?: number, refreshSeconds?: number, clients?: ClientMetadata[]}} options
   */
  constructor(url, { accessSeconds = 600, refreshSeconds = 600, clients }) {
    this.url = url;
    this.provider = new Provider(url, {
      clients,
      clockTolerance: 0,
      cookies: { keys: ["only for tests"] },
      jwks: { keys: [newSigner("RS256", "one").key.export({ format: "jwk" })] },
      scopes: ["openid", "offline_access", ...SCOPES.split(" ")],
      rotateRefreshToken: true,
      findAccount: (_, accountId) => ({ accountId, claims: () => ({ sub: accountId }) }),
      ttl: {
        AccessToken: accessSeconds,
        ClientCredentials: accessSeconds,
        RefreshToken: refreshSeconds,
        Grant: 600,
        Interaction: 600,
        Session: 600,
      },
      features: {
        clientCredentials: { enabled: true },
        devInteractions: { enabled: false },
        registration: { enabled: true },
        resourceIndicators: { enabled: true, getResourceServerInfo: (_, audience) => ({ scope: SCOPES, audience }) },
      },
    });
    this.provider.on("grant.error", (_, error) => this.errors.push(error.error_detail ?? error.message));
    this.provider.on("grant.success", ({ oidc, body }) => {
      this.issued.push(/** @type {{access_token: string}} */ (body));
      if (oidc.params?.grant_type === "refresh_token") this.refreshes++;
    });
  }

  /**
   * @param {IncomingMessage} request
   * @param {ServerResponse} response
   */
  async handle(request, response) {
    if (request.url?.startsWith("/interaction/")) return this.#interact(request, response);
    if (request.url !== "/token") return this.provider.callback()(request, response);
    if (this.isDown) return void response.writeHead(503).end();
    if (this.holds) await new Promise((resume) => this.held.push(() => resume(null)));
    if (request.socket.destroyed) return;
    return this.provider.callback()(request, response);
  }

  release() {
    this.holds = false;
    for (const resume of this.held.splice(0)) resume();
  }

  /**
   * Does what a person would do on the pages for signing in and for consent.
   * @param {IncomingMessage} request
   * @param {ServerResponse} response
   */
  async #interact(request, response) {
    const { provider } = this;
    if (this.refuses) return provider.interactionFinished(request, response, { error: "access_denied" });
    const { params } = await provider.interactionDetails(request, response);
    const grant = new provider.Grant({ accountId: "someone", clientId: String(params.client_id) });
    grant.addOIDCScope(String(params.scope));
    grant.addResourceScope(String(params.resource), String(params.scope));
    const grantId = await grant.save();
    this.#grants.push(grantId);
    this.logins++;
    await provider.interactionFinished(request, response, { login: { accountId: "someone" }, consent: { grantId } });
  }

  /** Withdraws every sign-in, as a person would in their account's settings. */
  async revoke() {
    for (const id of this.#grants) {
      await this.provider.AccessToken.revokeByGrantId(id);
      await this.provider.RefreshToken.revokeByGrantId(id);
    }
  }

  /** @param {string} token */
  async find(token) {
    return (await this.provider.AccessToken.find(token)) ?? (await this.provider.ClientCredentials.find(token));
  }

  /** Every token so far. */
  get secrets() {
    return this.issued.flatMap(({ access_token, refresh_token }) => [access_token, refresh_token ?? access_token]);
  }
}

/**
 * Serves a fixture that needs a token, for as long as the test lasts.
 * @param {TestContext} t
 * @param {keyof typeof HANDLERS} kind
 * @param {ConstructorParameters<typeof Issuer>[1]} [options]
 */
export async function serveProtected(t, kind, options = {}) {
  const issuing = createServer((request, response) => issuer.handle(request, response));
  const issuer = new Issuer(await listen(t, issuing), options);
  const handler = HANDLERS[kind]();
  const serving = createServer(async (request, response) => {
    if (request.url === "/metadata") {
      return response.end(JSON.stringify({ resource: remote.url, authorization_servers: [remote.namedIssuer] }));
    }
    if (remote.isOpen) return handler(request, response);
    const token = request.headers.authorization?.replace("Bearer ", "") ?? "";
    const found = await issuer.find(token);
    const challenge = `Bearer resource_metadata="${new URL("/metadata", remote.url)}", scope="${remote.scope}"`;
    if (found?.aud !== remote.url) return response.writeHead(401, { "www-authenticate": challenge }).end();
    if (!found.scopes.has(remote.scope)) {
      return response.writeHead(403, { "www-authenticate": `${challenge}, error="insufficient_scope"` }).end();
    }
    remote.accepted.add(token);
    return handler(request, response);
  });
  const remote = {
    url: `${await listen(t, serving)}/mcp`,
    issuer,
    namedIssuer: issuer.url,
    /** It needs no token. */
    isOpen: false,
    /** A token needs this. */
    scope: "tools",
    /** @type {Set<string>} */
    accepted: new Set(),
  };
  return remote;
}
