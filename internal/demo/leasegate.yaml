listen: 127.0.0.1:0
drain_timeout: 1s
admin:
  listen: 127.0.0.1:0
  operators:
    - {name: operator, token: "file:operator.token"}

consumers:
  - name: platform
    token: file:platform.token
    manages: {agents: ["agent-*"]}

services:
  - name: crm
    description: Contacts, under each agent's own identity
    upstream: SAMPLES/crm
    classification: confidential
    scopes:
      contacts:read: {routes: ["GET /contacts/**"]}
      contacts:write: {routes: ["POST /contacts", "DELETE /contacts/*"]}
    credential:
      type: client_credentials
      token_url: SAMPLES/oauth/token
      client_id: ${identity}
      client_secret: file:client.secret
  - name: models
    description: A model API behind one shared key
    upstream: SAMPLES/models
    credential: {type: api_key, secret: "file:api.key", header: x-api-key, shared: true}

grants:
  - {name: agents, consumer: platform, services: [crm, models], identities: ["agent-*"]}
  - {name: writes-need-approval, services: [crm], scopes: ["contacts:write"], effect: require_approval}
