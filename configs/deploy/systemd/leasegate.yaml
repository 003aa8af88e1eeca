# /etc/leasegate/leasegate.yaml: one gateway on its embedded store, for agents on this host.

listen: 127.0.0.1:7700
data_dir: /var/lib/leasegate
# Outside data_dir, so that a backup of that folder does not carry its own key.
master_key: file:secrets/master.key

admin:
  listen: 127.0.0.1:7701
  operators:
    - {name: operator, token: "file:secrets/operator.token"}

consumers:
  - {name: platform, token: "file:secrets/consumer.token"}

services:
  - name: crm
    upstream: https://crm.example.com/v2
    credential:
      type: client_credentials
      token_url: https://idp.example.com/oauth2/token
      client_id: ${identity}
      client_secret: vault:crm/${identity}

grants:
  - {consumer: platform, services: [crm], identities: ["agent-*"]}
