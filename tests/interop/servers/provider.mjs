// An OpenID provider on `oidc-provider`. It prints its URL.
// Programs get JWTs with client credentials. People sign in to the client `console`, which may return to the URL in
// REDIRECT, under any name; the name is also their one group.

import { generateKeyPairSync } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import Provider from "oidc-provider";

const server = createServer().listen(0, "127.0.0.1");
await once(server, "listening");
const url = `http://127.0.0.1:${server.address().port}`;

const program = (client_id) => ({ client_id, client_secret: `secret-of-${client_id}`, grant_types: ["client_credentials"], redirect_uris: [], response_types: [] });
// Exporting the key in a call of its own can deadlock Node.js 20, if the garbage collector runs in the middle of it.
const asJwk = { format: "jwk" };
const { privateKey } = generateKeyPairSync("rsa", { modulusLength: 2048, publicKeyEncoding: asJwk, privateKeyEncoding: asJwk });
const provider = new Provider(url, {
  clients: [program("billing"), program("support"), { client_id: "console", client_secret: "secret-of-console", redirect_uris: [process.env.REDIRECT ?? url] }],
  jwks: { keys: [privateKey] },
  claims: { email: ["email"], profile: ["groups"] },
  conformIdTokenClaims: false,
  findAccount: (_, name) => ({ accountId: name, claims: () => ({ sub: name, email: `${name}@example.com`, groups: [name] }) }),
  pkce: { required: () => true },
  features: {
    clientCredentials: { enabled: true },
    resourceIndicators: {
      getResourceServerInfo: (_, audience) => ({ scope: "agents", audience, accessTokenFormat: "jwt", accessTokenTTL: audience === "api://brief" ? 1 : 600 }),
    },
  },
});
// Its sign-in page would load a font from elsewhere.
provider.use(async (context, next) => {
  await next();
  if (typeof context.body === "string") context.body = context.body.replace(/@import url\([^)]*\);/g, "");
});
server.on("request", provider.callback());
console.log(url);
