# Box, as the app's service account.

consumers:
  - name: platform
    token: env:PLATFORM_TOKEN

services:
  - name: api.box.com
    upstream: https://api.box.com/2.0
    scopes:
      files:read:
        routes: ["GET /folders/**", "GET /files/**"]
    credential:
      type: jwt_bearer
      token_url: https://api.box.com/oauth2/token
      client_id: YOUR_CLIENT_ID
      client_secret: env:BOX_CLIENT_SECRET
      auth_style: body
      issuer: YOUR_CLIENT_ID
      subject: "1234567" # the enterprise ID; or a user ID, with box_sub_type: user
      claims: {box_sub_type: enterprise}
      private_key: file:secrets/box.pem
      passphrase: env:BOX_PASSPHRASE
      key_id: YOUR_PUBLIC_KEY_ID
      assertion_lifetime: 45s # Box allows 60 s at most
      shared: true

grants:
  - consumer: platform
    services: ["api.box.com"]
    identities: ["agent-*"]
