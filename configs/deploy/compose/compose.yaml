# Two replicas on Redis, behind a balancer on http://127.0.0.1:7700. In this folder:
#
#   (umask 077; for name in LEASEGATE_MASTER_KEY LEASEGATE_TOKEN LEASEGATE_ADMIN_TOKEN REDIS_PASSWORD; do
#     echo "$name=$(leasegate key generate)"; done > .env)
#   docker compose up --build
name: leasegate

x-confined: &confined
  restart: unless-stopped
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-replica: &replica
  <<: *confined
  build: ../../..
  environment:
    LEASEGATE_MASTER_KEY: ${LEASEGATE_MASTER_KEY:?put it in .env}
    LEASEGATE_TOKEN: ${LEASEGATE_TOKEN:?put it in .env}
    LEASEGATE_ADMIN_TOKEN: ${LEASEGATE_ADMIN_TOKEN:?put it in .env}
    REDIS_PASSWORD: ${REDIS_PASSWORD:?put it in .env}
  networks: [default, store]
  depends_on: [redis]
  stop_grace_period: 30s # longer than drain_timeout

services:
  # The configuration's folder is mounted, not the file, so that a file that an editor replaces is seen.
  gateway-a:
    <<: *replica
    volumes: ["./config:/etc/leasegate:ro", "gateway-a:/var/lib/leasegate"]
    ports: ["127.0.0.1:7701:7701"]
  gateway-b:
    <<: *replica
    volumes: ["./config:/etc/leasegate:ro", "gateway-b:/var/lib/leasegate"]
    ports: ["127.0.0.1:7702:7701"]

  redis:
    <<: *confined
    image: redis:7.4
    user: redis
    command:
      - redis-server
      - --appendonly
      - "yes"
      - --appendfsync
      - always
      - --maxmemory-policy
      - noeviction
      - --requirepass
      - ${REDIS_PASSWORD:?put it in .env}
    volumes: ["redis:/data"]
    networks: [store]

  balancer:
    <<: *confined
    image: caddy:2
    cap_add: [NET_BIND_SERVICE] # the image's binary asks for it, and does not start without
    volumes: ["./Caddyfile:/etc/caddy/Caddyfile:ro"]
    tmpfs: [/config, /data]
    ports: ["127.0.0.1:7700:7700"]
    depends_on: [gateway-a, gateway-b]

networks:
  store: {internal: true}

volumes:
  gateway-a:
  gateway-b:
  redis:
