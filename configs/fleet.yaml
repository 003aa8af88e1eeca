# yaml-language-server: $schema=leasegate.schema.json
#
# One of several replicas on Redis. A controller registers agents, and each
# agent's pod asks for its own leases with its service account's token.

listen: 0.0.0.0:7700
public_url: https://leasegate.example.com
tls: {cert_file: /etc/leasegate/tls/tls.crt, key: "file:/etc/leasegate/tls/tls.key"}
data_dir: /var/lib/leasegate
master_key: env:LEASEGATE_MASTER_KEY

redis:
  url: rediss://redis.example.com:6379/0
  password: env:REDIS_PASSWORD

admin:
  listen: 127.0.0.1:7701
  operators:
    - name: on-call
      jwt: {issuer: "https://idp.example.com", audience: leasegate-admin, subjects: ["*@example.com"]}
    - name: dashboards
      token: env:DASHBOARDS_TOKEN
      roles: [viewer]

audit: {stdout: true, retention: 90d}

consumers:
  - name: controller
    token: env:CONTROLLER_TOKEN
    manages: {agents: ["agent-*"], consumers: [pods]}
  - name: pods
    jwt:
      issuer: https://oidc.cluster.example.com
      audience: leasegate
      subjects: ["system:serviceaccount:agents:*"]

x-provider: &provider
  type: client_credentials
  token_url: https://idp.example.com/oauth2/token
  client_id: ${agent.client_id}
  client_secret: file:/etc/leasegate/agents/${identity}

services:
  - name: crm.example.com/api
    upstream: https://crm.example.com/v2
    classification: confidential
    scopes:
      contacts:read:
        routes: ["GET /contacts/**"]
        request: [contacts.read]
      contacts:write:
        routes: ["POST /contacts", "PATCH /contacts/*"]
        request: [contacts.write]
    credential:
      <<: *provider
      audience: https://crm.example.com

  - name: payments.example.com/api
    upstream: https://payments.example.com
    classification: restricted
    max_ttl: 5m
    max_delegation_depth: 0
    limits: {uses: 20}
    credential:
      <<: *provider
      audience: https://payments.example.com

grants:
  - consumer: pods
    services: ["*.example.com/api"]
    identities: [self]
  - services: ["payments.example.com/api"]
    effect: require_approval
