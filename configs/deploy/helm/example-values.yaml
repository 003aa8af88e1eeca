# Pods in the namespace "agents" call Microsoft Graph as their own Entra agent identities.
# The gateway proves itself by workload identity, so no client secret exists.
image: registry.example.com/leasegate:v0.1.0

workloadIdentity:
  azureClientId: 00000000-0000-0000-0000-000000000001

networkPolicy:
  callers:
    - namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: agents}}
  operators:
    - namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: monitoring}}

config:
  redis:
    url: rediss://redis.example.com:6379/0
    password: file:/etc/leasegate/secrets/redis-password
  consumers:
    - name: controller
      token: file:/etc/leasegate/secrets/controller-token
      manages: {agents: ["agent-*"], consumers: [pods]}
    - name: pods
      jwt:
        issuer: https://oidc.cluster.example.com
        audience: leasegate
        subjects: ["system:serviceaccount:agents:*"]
  services:
    - name: graph.microsoft.com
      upstream: https://graph.microsoft.com
      credential:
        type: entra_agent_id
        tenant_id: 00000000-0000-0000-0000-000000000000
        blueprint_id: 00000000-0000-0000-0000-000000000001
        agent_id: ${agent.client_id}
        workload_identity: {}
        scopes: [https://graph.microsoft.com/.default]
  grants:
    - {consumer: pods, services: [graph.microsoft.com], identities: [self]}
