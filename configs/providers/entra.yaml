# Microsoft Graph through Entra Agent ID. The identityScope is the agent identity's client ID.

consumers:
  - name: platform
    token: env:PLATFORM_TOKEN

services:
  - name: graph.microsoft.com
    description: Microsoft Graph, as the agent itself
    upstream: https://graph.microsoft.com
    rewrite_json_links: true # @odata.nextLink stays under the lease
    scopes:
      users:read:
        routes: ["GET /v1.0/users", "GET /v1.0/users/**"]
    credential:
      type: entra_agent_id
      tenant_id: 00000000-0000-0000-0000-000000000000
      blueprint_id: 00000000-0000-0000-0000-000000000001
      certificate: file:secrets/blueprint.pem
      scopes: [https://graph.microsoft.com/.default]

  - name: graph.microsoft.com/for-user
    description: Microsoft Graph, for the user whose token is the subjectToken
    upstream: https://graph.microsoft.com
    rewrite_json_links: true
    scopes:
      mail:read:
        routes: ["GET /v1.0/me/messages", "GET /v1.0/me/messages/**", "GET /v1.0/users/*/messages"]
        request: [https://graph.microsoft.com/Mail.Read]
    credential:
      type: entra_agent_id
      flow: on_behalf_of
      tenant_id: 00000000-0000-0000-0000-000000000000
      blueprint_id: 00000000-0000-0000-0000-000000000001
      certificate: file:secrets/blueprint.pem

  - name: graph.microsoft.com/agent-user
    description: Microsoft Graph, as the agent's own user account
    upstream: https://graph.microsoft.com
    rewrite_json_links: true
    credential:
      type: entra_agent_id
      flow: user_fic
      user_id: ${agent.user_id} # an attribute in the agent registry
      tenant_id: 00000000-0000-0000-0000-000000000000
      blueprint_id: 00000000-0000-0000-0000-000000000001
      certificate: file:secrets/blueprint.pem
      scopes: [https://graph.microsoft.com/.default]

grants:
  - consumer: platform
    services: ["graph.microsoft.com*"]
    identities: ["*"]
