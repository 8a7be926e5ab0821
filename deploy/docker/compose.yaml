# A broker, three agents and a replication agent, with keys:
#   docker compose -f deploy/docker/compose.yaml up -d
#   docker compose -f deploy/docker/compose.yaml exec a1 weir sql
name: weir

x-role: &role
  build:
    context: ../..
    dockerfile: deploy/docker/Dockerfile
  restart: unless-stopped
  stop_grace_period: 2m
  environment:
    WEIR_KEYS: /var/lib/weir/keys

x-agent: &agent
  <<: *role
  healthcheck:
    test: [CMD, weir, sql, --quiet, --command, SELECT count(*) FROM weir.agents]
    interval: 5s
    start_period: 2m
  # The first agent to join owns the relations that name no other.
  depends_on:
    a1: {condition: service_healthy}

services:
  keys:
    <<: *role
    restart: "no"
    command: keys /var/lib/weir/keys a1 a2 a3
    volumes: [keys:/var/lib/weir/keys]

  broker:
    <<: *role
    command: broker --dir data --listen 0.0.0.0
    volumes: [keys:/var/lib/weir/keys:ro, broker:/var/lib/weir/data]
    depends_on:
      keys: {condition: service_completed_successfully}

  a1:
    <<: *agent
    command: agent --name a1 --dir data --listen 0.0.0.0 --advertise a1 --broker tcp://broker:7409
    volumes: [keys:/var/lib/weir/keys:ro, a1:/var/lib/weir/data]
    # PostgreSQL's protocol and HTTP.
    ports: ["127.0.0.1:7401:7401", "127.0.0.1:7402:7402"]
    depends_on:
      broker: {condition: service_started}

  a2:
    <<: *agent
    command: agent --name a2 --dir data --listen 0.0.0.0 --advertise a2 --broker tcp://broker:7409
    volumes: [keys:/var/lib/weir/keys:ro, a2:/var/lib/weir/data]

  a3:
    <<: *agent
    command: agent --name a3 --dir data --listen 0.0.0.0 --advertise a3 --broker tcp://broker:7409
    volumes: [keys:/var/lib/weir/keys:ro, a3:/var/lib/weir/data]

  replicate:
    <<: *role
    command: replicate --name r1 --broker tcp://broker:7409
    volumes: [keys:/var/lib/weir/keys:ro]
    depends_on:
      broker: {condition: service_started}

volumes: {keys: {}, broker: {}, a1: {}, a2: {}, a3: {}}
