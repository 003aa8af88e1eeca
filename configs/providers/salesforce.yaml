# Salesforce, with one integration user for each agent.

consumers:
  - name: platform
    token: env:PLATFORM_TOKEN

services:
  - name: salesforce.com/api
    upstream: https://example.my.salesforce.com
    scopes:
      query:
        routes: ["GET /services/data/*/query", "GET /services/data/*/query/**"]
    credential:
      type: jwt_bearer
      token_url: https://example.my.salesforce.com/services/oauth2/token
      audience: https://login.salesforce.com # a sandbox: https://test.salesforce.com
      issuer: YOUR_CONSUMER_KEY
      subject: ${identity}@agents.example.com
      private_key: file:secrets/salesforce.pem

grants:
  - consumer: platform
    services: ["salesforce.com/api"]
    identities: ["agent-*"]
