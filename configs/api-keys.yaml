# yaml-language-server: $schema=leasegate.schema.json
#
# One gateway in front of APIs that have only long-lived keys. Agents get a proxy
# URL that expires, and never the key.

consumers:
  - name: agents
    token: env:AGENTS_TOKEN

services:
  - name: anthropic.com/api
    upstream: https://api.anthropic.com
    limits: {rate_per_minute: 120, concurrency: 8}
    scopes:
      messages:
        routes: ["POST /v1/messages", "POST /v1/messages/count_tokens", "GET /v1/models/**"]
    credential: {type: api_key, secret: "env:ANTHROPIC_API_KEY", header: x-api-key, shared: true}

  - name: openai.com/api
    upstream: https://api.openai.com/v1
    credential:                       # a key for each team, and none for anyone else
      type: api_key
      identities:
        research: {secret: "vault:openai/research"}
        support: {secret: "vault:openai/support"}

  # One secret behind two services, each of which sends it its own way.
  - name: github.com/api
    upstream: https://api.github.com
    credential: {type: oauth_bearer, secret: "vault:github"}
  - name: github.com/git
    upstream: https://github.com
    credential: {type: oauth_bearer, secret: "vault:github", basic_username: x-access-token}

  - name: tickets.example.com
    upstream: https://tickets.example.com/rest
    credential: {type: basic_auth, username: bot@example.com, password: "file:secrets/tickets"}

  - name: pager.example.com
    upstream: https://pager.example.com
    credential:
      type: custom
      secret: env:PAGER_KEY
      header: Authorization
      template: Token token=${secret}

  - name: maps.example.com
    upstream: https://maps.example.com
    classification: public
    credential: {type: api_key, secret: "env:MAPS_KEY", query: key}

grants:
  - consumer: agents
    services: ["*"]
    identities: [research, support]
