# `make up` builds the images, writes .env with new secrets, and starts this.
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
      SANDWARD_ALLOW_PLAINTEXT: "true"
      SANDWARD_ADDRESS: master:7411
      SANDWARD_ESCALATION_ADDRESS: escalation:7412
    ports: ["127.0.0.1:${GATEWAY_PORT:-7480}:7480"]
    # For the agents' sockets.
    volumes: [state:/var/lib/sandward:ro]
    healthcheck:
      <<: *health
      test: [CMD, python, /opt/healthy.py, "127.0.0.1:7480"]

volumes:
  database:
  state:
