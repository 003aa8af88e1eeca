# Google Cloud Storage, with one service account for each agent.

consumers:
  - name: platform
    token: env:PLATFORM_TOKEN

services:
  - name: storage.googleapis.com
    upstream: https://storage.googleapis.com
    scopes:
      objects:read:
        routes: ["GET /storage/v1/b/example-reports/o", "GET /storage/v1/b/example-reports/o/**"]
        request: [https://www.googleapis.com/auth/devstorage.read_only]
    credential:
      type: jwt_bearer
      token_url: https://oauth2.googleapis.com/token
      service_account: file:secrets/google/${identity}.json

grants:
  - consumer: platform
    services: ["storage.googleapis.com"]
    identities: ["agent-*"]
