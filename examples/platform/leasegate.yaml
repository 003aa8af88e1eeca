listen: 127.0.0.1:7700
public_url: https://leasegate.example.com   # the load balancer
master_key: file:master.key
redis: {url: "redis://127.0.0.1:6379/0"}
admin:
  listen: 127.0.0.1:7701
  operators:
    - {name: on-call, token: "file:operator.token"}

consumers:
  - name: controller
    token: file:controller.token
    manages: {agents: ["agent-*"], consumers: [pods]}
  - name: pods
    jwt: {issuer: "https://oidc.cluster.example.com", audience: leasegate}

services:
  - name: graph                             # each agent as itself
    upstream: https://graph.microsoft.com
    credential: &entra
      type: entra_agent_id
      authority: https://login.microsoftonline.com
      tenant_id: 00000000-0000-0000-0000-000000000001
      blueprint_id: 00000000-0000-0000-0000-000000000002
      client_secret: file:blueprint.secret
      agent_id: ${agent.client_id}
      scopes: [https://graph.microsoft.com/.default]
  - name: mail                              # an agent for a user
    upstream: https://graph.microsoft.com
    subject_token: {issuer: "https://users.example.com", audience: 00000000-0000-0000-0000-000000000002}
    scopes:
      send: {routes: ["POST /v1.0/me/sendMail"], request: [Mail.Send]}
    credential: {<<: *entra, flow: on_behalf_of}
  - name: models                            # one key for all
    upstream: https://api.anthropic.com
    credential: {type: api_key, secret: "file:models.key", header: x-api-key, shared: true}

grants:
  - {name: own-identity, consumer: pods, services: [graph, mail, models], identities: [self]}
  - name: helpers
    consumer: pods
    services: [graph]
    identities: ["agent-*"]
    when: request.depth > 0 && has(agent.orchestrator) && agent.orchestrator == caller.self
  - {name: mail-needs-approval, services: [mail], effect: require_approval}
