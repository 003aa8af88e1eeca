// Runs oidc-provider on a free loopback port until standard input closes.
// The argument is the list of clients, as JSON. The first line printed that
// begins with "http" is the issuer.
import { randomBytes } from "node:crypto";
import { createServer } from "node:http";
import Provider from "oidc-provider";

const server = createServer().listen(0, "127.0.0.1", () => {
  const issuer = `http://127.0.0.1:${server.address().port}`;
  const provider = new Provider(issuer, {
    clients: JSON.parse(process.argv[2]).map((client) => ({
      grant_types: ["client_credentials"],
      response_types: [],
      redirect_uris: [],
      ...client,
    })),
    features: {
      devInteractions: { enabled: false },
      clientCredentials: { enabled: true },
      dPoP: { enabled: true, nonceSecret: randomBytes(32), requireNonce: () => true },
    },
    ttl: { ClientCredentials: 600 },
  });
  const handle = provider.callback();

  server.on("request", async (request, response) => {
    if (request.url === "/test/user-token") {
      response.end(await userToken(provider, request.headers));
    } else {
      handle(request, response);
    }
  });
  console.log(issuer);
});

// The userinfo endpoint is the provider's only DPoP-protected API. It takes a
// user's token, so this issues one bound to the same key as a client's token.
async function userToken(provider, headers) {
  const { clientId, jkt } = await provider.ClientCredentials.find(headers["x-client-token"]);
  const grant = new provider.Grant({ accountId: "alice", clientId });
  grant.addOIDCScope("openid");
  const client = await provider.Client.find(clientId);
  return new provider.AccessToken({ accountId: "alice", client, grantId: await grant.save(), scope: "openid", jkt }).save();
}

process.stdin.on("end", () => process.exit()).resume();
