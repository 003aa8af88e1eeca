listen: 127.0.0.1:0
admin:
  listen: 127.0.0.1:0
  operators:
    - {name: operator, token: "env:LEASEGATE_ADMIN_TOKEN"}
consumers:
  - {name: control-plane, token: "file:consumer.token"}
services:
  - name: deploys
    upstream: UPSTREAM
    credential: {type: api_key, secret: "vault:deploys", header: x-api-key}
grants:
  - {consumer: control-plane, services: [deploys]}
