# One S3 bucket, addressed by path. The gateway signs each request.

consumers:
  - name: platform
    token: env:PLATFORM_TOKEN

services:
  - name: s3.amazonaws.com
    upstream: https://s3.eu-west-1.amazonaws.com
    scopes:
      reports:read:
        routes: ["GET /example-reports", "GET /example-reports/**", "HEAD /example-reports/**"]
      reports:write:
        routes: ["PUT /example-reports/**", "POST /example-reports/**"]
    credential:
      type: aws_sigv4
      region: eu-west-1
      service: s3
      access_key_id: env:AWS_ACCESS_KEY_ID
      secret_access_key: env:AWS_SECRET_ACCESS_KEY
      shared: true

grants:
  - consumer: platform
    services: ["s3.amazonaws.com"]
    identities: ["agent-*"]
