# Two sidecars that share PostgreSQL. docs/cluster.md says how to start it.
name: outrider-cluster

x-sidecar: &sidecar
  build: ..
  # Each is reached by its peers at its container's host name, so neither needs OUTRIDER_ADVERTISE.
  environment:
    OUTRIDER_STORE: postgresql://outrider@postgres/outrider
    PGPASSWORD: ${POSTGRES_PASSWORD:?set POSTGRES_PASSWORD}
    OUTRIDER_TOKENS: /run/secrets/tokens
    OUTRIDER_LOG_FORMAT: json
  secrets: [tokens]
  depends_on:
    postgres: {condition: service_healthy}
  # Other services of this project reach whichever is up as outrider:7411.
  networks:
    default: {aliases: [outrider]}
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  mem_limit: 1g
  stop_grace_period: 30s
  restart: unless-stopped

services:
  postgres:
    image: postgres:17
    environment:
      POSTGRES_USER: outrider
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set POSTGRES_PASSWORD}
    healthcheck:
      # Over TCP, since the server that sets the database up listens only on its socket.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, outrider]
      interval: 2s
      retries: 30
    volumes: ["postgres:/var/lib/postgresql/data"]
    restart: unless-stopped

  first:
    <<: *sidecar
    ports: ["127.0.0.1:7411:7411"]

  second:
    <<: *sidecar
    ports: ["127.0.0.1:7412:7411"]

secrets:
  tokens:
    file: ./tokens.yaml

volumes:
  postgres:
