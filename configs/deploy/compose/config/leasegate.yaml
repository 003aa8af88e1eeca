listen: 0.0.0.0:7700
public_url: http://127.0.0.1:7700
# Ports are published on loopback alone. Put TLS on the balancer before you publish them further.
allow_plaintext: true
data_dir: /var/lib/leasegate
master_key: env:LEASEGATE_MASTER_KEY

redis:
  url: redis://redis:6379/0
  password: env:REDIS_PASSWORD

admin:
  listen: 0.0.0.0:7701
  operators:
    - {name: operator, token: "env:LEASEGATE_ADMIN_TOKEN"}

consumers:
  - {name: platform, token: "env:LEASEGATE_TOKEN"}

services:
  - name: crm
    upstream: https://crm.example.com/v2
    credential:
      type: client_credentials
      token_url: https://idp.example.com/oauth2/token
      client_id: ${identity}
      client_secret: file:secrets/${identity} # readable by user 65532

grants:
  - {consumer: platform, services: [crm], identities: ["agent-*"]}
