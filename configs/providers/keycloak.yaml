# Keycloak token exchange, with one client for each agent. The subjectToken is the user's access token.

consumers:
  - name: platform
    token: env:PLATFORM_TOKEN

services:
  - name: orders.example.com/api
    upstream: https://orders.example.com/api
    scopes:
      orders:read:
        routes: ["GET /orders", "GET /orders/**"]
        request: [orders.read]
    credential:
      type: token_exchange
      token_url: https://keycloak.example.com/realms/example/protocol/openid-connect/token
      client_id: ${identity}
      client_secret: file:secrets/keycloak/${identity}
      audience: orders-api # the API's client ID

grants:
  - consumer: platform
    services: ["orders.example.com/api"]
    identities: ["agent-*"]
