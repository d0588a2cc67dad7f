# `make up` builds the images, writes .env with new secrets, and starts this.
# COMPOSE_PROFILES in .env adds the optional services: bot, prometheus and backup.
x-sandward: &sandward
  image: sandward-server
  restart: unless-stopped
  depends_on:
    postgres: {condition: service_healthy}

x-settings: &settings
  SANDWARD_API_TOKEN: ${SANDWARD_API_TOKEN:?run make up}
  SANDWARD_SIGNING_KEY: ${SANDWARD_SIGNING_KEY:?run make up}
  SANDWARD_DATABASE_URL: postgresql://sandward:${POSTGRES_PASSWORD:?run make up}@postgres/sandward
  SANDWARD_CONFIG: /etc/sandward.yaml
  # The ports are published on loopback only.
  SANDWARD_ALLOW_PLAINTEXT: "true"
  # For an agent's `api_key_env`. No sandbox gets them.
  MODEL_API_KEY: ${MODEL_API_KEY:-}
  MODEL_API_KEY_2: ${MODEL_API_KEY_2:-}

x-health: &health
  interval: 5s
  timeout: 10s
  retries: 24

services:
  postgres:
    image: ${POSTGRES_IMAGE:-postgres:15}
    restart: unless-stopped
    environment:
      POSTGRES_USER: sandward
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?run make up}
    volumes: [database:/var/lib/postgresql/data]
    healthcheck:
      <<: *health
      test: [CMD, pg_isready, -q, -h, 127.0.0.1, -U, sandward]

  master:
    <<: *sandward
    environment:
      <<: *settings
      SANDWARD_LISTEN: 0.0.0.0:7411
      SANDWARD_BACKENDS: docker
      SANDWARD_DOCKER__IN_CONTAINER: "true"
      SANDWARD_TENANTS__DEFAULT__WORKSPACE_ROOTS: '["${WORKSPACES:?run make up}"]'
    ports: ["127.0.0.1:${MASTER_PORT:-7411}:7411"]
    volumes:
      # Sockets don't work in a folder that is shared with a macOS host, so the state is in a volume.
      - state:/var/lib/sandward
      - ./deploy/config.yaml:/etc/sandward.yaml:ro
      - ${DOCKER_SOCKET:-/var/run/docker.sock}:/var/run/docker.sock
      # At the same path, so that callers name a workspace as they know it.
      - ${WORKSPACES}:${WORKSPACES}
    healthcheck:
      <<: *health
      test: [CMD, python, /opt/healthy.py, "127.0.0.1:7411"]

  escalation:
    <<: *sandward
    command: [serve, --only, escalation]
    environment:
      <<: *settings
      SANDWARD_LISTEN: 0.0.0.0:7412
    ports: ["127.0.0.1:${ESCALATION_PORT:-7412}:7412"]
    volumes:
      - state:/var/lib/sandward
      - ./deploy/config.yaml:/etc/sandward.yaml:ro
    healthcheck:
      <<: *health
      test: [CMD, python, /opt/healthy.py, "127.0.0.1:7412"]

  gateway:
    <<: *sandward
    command: [gateway]
    depends_on:
      master: {condition: service_healthy}
      escalation: {condition: service_healthy}
    # It has no key: it acts with each caller's.
    environment:
      SANDWARD_GATEWAY_LISTEN: 0.0.0.0:7480
      SANDWARD_GATEWAY_METRICS_LISTEN: 0.0.0.0:9464
      SANDWARD_ALLOW_PLAINTEXT: "true"
      SANDWARD_ADDRESS: master:7411
      SANDWARD_ESCALATION_ADDRESS: escalation:7412
    ports: ["127.0.0.1:${GATEWAY_PORT:-7480}:7480"]
    # For the agents' sockets.
    volumes: [state:/var/lib/sandward:ro]
    healthcheck:
      <<: *health
      test: [CMD, python, /opt/healthy.py, "127.0.0.1:7480"]

  bot:
    <<: *sandward
    profiles: [bot]
    command: [bot, "${BOT:-telegram}", --config, /etc/sandward-bot.yaml]
    depends_on:
      gateway: {condition: service_healthy}
    # It has its own two keys, and none of the master's secrets or files.
    environment:
      SANDWARD_BOT_TOKEN: ${SANDWARD_BOT_TOKEN:-}
      SANDWARD_BOT_REFRESH_TOKEN: ${SANDWARD_BOT_REFRESH_TOKEN:-}
      SANDWARD_BOT_SERVICE_KEY: ${SANDWARD_BOT_SERVICE_KEY:-}
      SANDWARD_BOT_OPERATOR_KEY: ${SANDWARD_BOT_OPERATOR_KEY:-}
    volumes:
      - bot:/var/lib/sandward
      - ./deploy/bot.yaml:/etc/sandward-bot.yaml:ro

  prometheus:
    image: ${PROMETHEUS_IMAGE:-prom/prometheus:v3.5.0}
    profiles: [prometheus]
    restart: unless-stopped
    ports: ["127.0.0.1:${PROMETHEUS_PORT:-9090}:9090"]
    volumes:
      - ./deploy/prometheus:/etc/prometheus:ro
      - prometheus:/prometheus

  backup:
    # Its pg_dump is of the database's own version.
    image: ${POSTGRES_IMAGE:-postgres:15}
    profiles: [backup]
    restart: unless-stopped
    entrypoint: [bash, /opt/backup.sh]
    command: []
    depends_on:
      master: {condition: service_healthy}
    environment:
      BACKUP_SECONDS: ${BACKUP_SECONDS:-86400}
      BACKUP_KEEP: ${BACKUP_KEEP:-7}
      PGHOST: postgres
      PGUSER: sandward
      PGPASSWORD: ${POSTGRES_PASSWORD:?run make up}
    volumes:
      - state:/var/lib/sandward:ro
      - bot:/var/lib/sandward-bot:ro
      - ./deploy/backup.sh:/opt/backup.sh:ro
      - ${BACKUPS:-./backups}:/backups
    healthcheck:
      <<: *health
      test: [CMD, test, "!", -e, /backups/FAILED]

volumes:
  database:
  state:
  bot:
  prometheus:
