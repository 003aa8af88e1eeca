consumers:
  - name: platform
    token: env:PLATFORM_TOKEN

services:
  - name: acme.example.com/api
    upstream: https://acme.example.com/api
    credential:
      type: acme_session
      login_url: https://acme.example.com/login
      password: file:secrets/${identity}

grants:
  - consumer: platform
    services: ["acme.example.com/api"]
    identities: ["agent-*"]
