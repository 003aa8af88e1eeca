# Leasegate's configuration. `leasegate check` validates it, and `leasegate schema`
# prints a JSON Schema for your editor. Relative paths start at this file.

listen: 127.0.0.1:7700
data_dir: ./data                  # the store, the vault, the master key and the audit log

admin:                            # the console and the operator API
  listen: 127.0.0.1:7701
  operators:
    - name: operator
      token: file:secrets/operator.token

# Who may ask for leases. A secret is always a reference: env:NAME, file:PATH or vault:NAME.
consumers:
  - name: local
    token: file:secrets/consumer.token

services:
  # A stand-in that needs no network: its upstream is this gateway's health check.
  # Put your own API's address and key here.
  - name: sample
    upstream: http://127.0.0.1:7700
    scopes:
      read:
        routes: ["GET /healthz"]
    credential:
      type: api_key
      secret: file:secrets/sample.key
      shared: true

  # A token for each agent, minted by your identity provider.
  # - name: crm
  #   upstream: https://crm.example.com/v2
  #   credential:
  #     type: client_credentials
  #     token_url: https://idp.example.com/oauth2/token
  #     client_id: ${identity}
  #     client_secret: vault:crm/${identity}    # leasegate secret set crm/agent-1

# Whatever no grant allows is denied.
grants:
  - consumer: local
    services: ["*"]
    identities: ["agent-*"]
