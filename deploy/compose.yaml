# Outrider with its data on a volume. docs/deployment.md says how to make tokens.yaml.
name: outrider

services:
  outrider:
    build: ..
    environment:
      OUTRIDER_TOKENS: /run/secrets/tokens
      OUTRIDER_LOG_FORMAT: json
      OUTRIDER_PROXY: 0.0.0.0:7413
    secrets: [tokens]
    # Other services of this project reach it as outrider:7411, and programs on this host as 127.0.0.1:7411.
    ports: ["127.0.0.1:7411:7411", "127.0.0.1:7413:7413"]
    volumes: ["data:/data"]
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    mem_limit: 1g
    stop_grace_period: 30s
    restart: unless-stopped

secrets:
  tokens:
    file: ./tokens.yaml

volumes:
  data:
