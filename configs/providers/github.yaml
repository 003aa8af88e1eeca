# One repository through a GitHub App. Each token has only what its lease's scopes request.

consumers:
  - name: platform
    token: env:PLATFORM_TOKEN

services:
  - name: api.github.com
    upstream: https://api.github.com
    # GitHub's Link header names later pages by the repository's ID, here 123456789.
    scopes:
      contents:read:
        routes:
          - GET /repos/example/widgets/contents/**
          - GET /repos/example/widgets/commits
          - GET /repositories/123456789/commits
        request: ["repository:widgets", "contents:read"]
      issues:write:
        routes:
          - GET /repos/example/widgets/issues
          - GET /repositories/123456789/issues
          - GET /repos/example/widgets/issues/**
          - GET /repositories/123456789/issues/**
          - POST /repos/example/widgets/issues
          - POST /repos/example/widgets/issues/*/comments
        request: ["repository:widgets", "issues:write"]
    credential:
      type: github_app
      app_id: "123456"
      installation_id: "7654321"
      private_key: file:secrets/github-app.pem
      shared: true

grants:
  - consumer: platform
    services: ["api.github.com"]
    identities: ["agent-*"]
