# Cross App Access with Okta. The subjectToken is the user's ID token.

consumers:
  - name: platform
    token: env:PLATFORM_TOKEN

services:
  - name: wiki.example.com/api
    upstream: https://wiki.example.com/api
    scopes:
      pages:read:
        routes: ["GET /pages/**"]
        request: [pages.read]
    credential:
      type: id_jag
      token_url: https://example.okta.com/oauth2/v1/token
      client_id: YOUR_OKTA_CLIENT_ID
      private_key_jwt:
        private_key: file:secrets/okta.jwk
      audience: https://auth.wiki.example.com # the issuer of the target
      target:
        token_url: https://auth.wiki.example.com/oauth2/token
        client_id: YOUR_WIKI_CLIENT_ID
        client_secret: env:WIKI_CLIENT_SECRET
      shared: true

grants:
  - consumer: platform
    services: ["wiki.example.com/api"]
    identities: ["agent-*"]
