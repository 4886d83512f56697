# Wallbreak for a team. docs/operating.md says what goes in .env.
name: wallbreak

x-temporal-tools: &temporal-tools
  image: temporalio/admin-tools:1.31.0
  entrypoint: [/bin/sh, -euc]
  restart: on-failure:5

x-wallbreak: &wallbreak
  build: .
  init: true
  restart: unless-stopped

x-wallbreak-environment: &wallbreak-environment
  TEMPORAL_ADDRESS: temporal:7233
  WALLBREAK_STORE: postgresql://wallbreak@store/wallbreak
  PGPASSWORD: &store-password ${STORE_PASSWORD:?set it in .env}

x-checks: &checks
  interval: 10s
  timeout: 5s
  retries: 6
  start_period: 2m

services:
  temporal-db:
    image: postgres:16.10-bookworm
    restart: unless-stopped
    environment:
      POSTGRES_USER: temporal
      POSTGRES_PASSWORD: &temporal-password ${TEMPORAL_DB_PASSWORD:?set it in .env}
    volumes: [temporal-db:/var/lib/postgresql/data]
    healthcheck:
      <<: *checks
      # Over TCP: the server that sets up a new database answers only on its socket, and then restarts.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, temporal]

  # Makes Temporal's tables or brings them up to date, and exits.
  temporal-schema:
    <<: *temporal-tools
    depends_on:
      temporal-db: {condition: service_healthy}
    environment:
      SQL_PASSWORD: *temporal-password
    command:
      - |
        sql() { temporal-sql-tool --plugin postgres12 --ep temporal-db -p 5432 -u temporal "$$@"; }
        migrate() {
          sql --db "$$1" setup-schema -v 0.0
          sql --db "$$1" update-schema -d "/etc/temporal/schema/postgresql/v12/$$2/versioned"
        }
        migrate temporal temporal
        sql --db temporal_visibility create
        migrate temporal_visibility visibility

  temporal:
    image: temporalio/server:1.31.0
    restart: unless-stopped
    depends_on:
      temporal-schema: {condition: service_completed_successfully}
    environment:
      DB: postgres12
      DB_PORT: "5432"
      POSTGRES_SEEDS: temporal-db
      POSTGRES_USER: temporal
      POSTGRES_PWD: *temporal-password
      BIND_ON_IP: 0.0.0.0
      DYNAMIC_CONFIG_FILE_PATH: /etc/temporal/dynamic.yaml
      LOG_LEVEL: warn
      # Fixed for good at the first start. The image's default of 4 suits only development.
      NUM_HISTORY_SHARDS: ${TEMPORAL_HISTORY_SHARDS:-512}
    configs:
      - {source: temporal-dynamic, target: /etc/temporal/dynamic.yaml}
    ports: ["127.0.0.1:7233:7233"]
    healthcheck:
      <<: *checks
      test: [CMD, nc, -z, 127.0.0.1, "7233"]

  # Makes the namespace and its search attribute, and exits. The server's parts learn of a new namespace a little later.
  temporal-namespace:
    <<: *temporal-tools
    depends_on:
      temporal: {condition: service_healthy}
    environment:
      TEMPORAL_ADDRESS: temporal:7233
      TEMPORAL_NAMESPACE: default
    command:
      - |
        for try in $$(seq 60); do
          temporal operator namespace describe -n "$$TEMPORAL_NAMESPACE" >/dev/null 2>&1 ||
            temporal operator namespace create -n "$$TEMPORAL_NAMESPACE" --retention 30d || true
          temporal operator search-attribute create --name WallbreakState --type Keyword && exit 0
          sleep 2
        done
        exit 1

  temporal-ui:
    image: temporalio/ui:2.49.1
    restart: unless-stopped
    depends_on:
      temporal: {condition: service_healthy}
    environment:
      TEMPORAL_ADDRESS: temporal:7233
    ports: ["127.0.0.1:8080:8080"]
    healthcheck:
      <<: *checks
      test: [CMD, wget, -qO, /dev/null, "http://127.0.0.1:8080/healthz"]

  store:
    image: pgvector/pgvector:0.8.1-pg17
    restart: unless-stopped
    environment:
      POSTGRES_USER: wallbreak
      POSTGRES_PASSWORD: *store-password
    volumes: [store:/var/lib/postgresql/data]
    ports: ["127.0.0.1:5433:5432"]
    healthcheck:
      <<: *checks
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, wallbreak]

  jaeger:
    image: jaegertracing/jaeger:2.19.0
    restart: unless-stopped
    ports: ["127.0.0.1:16686:16686", "127.0.0.1:4318:4318"]
    healthcheck:
      <<: *checks
      test: [CMD, wget, -qO, /dev/null, "http://127.0.0.1:13133/status"]

  worker:
    <<: *wallbreak
    # Work on this worker's files is addressed to its host name, which must outlive the container.
    hostname: wallbreak-worker
    depends_on:
      temporal-namespace: {condition: service_completed_successfully}
      store: {condition: service_healthy}
    environment:
      <<: *wallbreak-environment
      WALLBREAK_NOTIFY: ${WALLBREAK_NOTIFY:-}
      WALLBREAK_CONSOLE_URL: ${WALLBREAK_CONSOLE_URL:-}
      OTEL_EXPORTER_OTLP_TRACES_ENDPOINT: http://jaeger:4318/v1/traces  # Jaeger takes no metrics.
    volumes: [worker:/data]
    stop_grace_period: 40s
    healthcheck:
      <<: *checks
      test: [CMD, python, -m, wallbreak.activities.health]
      interval: 30s
      timeout: 20s

  console:
    <<: *wallbreak
    depends_on:
      temporal-namespace: {condition: service_completed_successfully}
      store: {condition: service_healthy}
    command:
      - wallbreak
      - console
      - --host=0.0.0.0
      - --allow-host=${CONSOLE_HOST:-localhost}
      - --temporal-ui=${TEMPORAL_UI_URL:-http://127.0.0.1:8080}
      - --no-browser
    environment:
      <<: *wallbreak-environment
      WALLBREAK_CONSOLE_TOKEN: ${WALLBREAK_CONSOLE_TOKEN:?set it in .env}
    ports: ["127.0.0.1:8484:8484"]
    healthcheck:
      <<: *checks
      test: [CMD, python, -c, "import urllib.request as web; web.urlopen('http://127.0.0.1:8484/health')"]

configs:
  # With the defaults, an activity waits about 100 ms to be handed out, and no timer fires in under 1 s.
  temporal-dynamic:
    content: |
      history.transferProcessorMaxPollRPS: [{value: 500}]
      history.timerProcessorMaxTimeShift: [{value: 10ms}]

volumes:
  temporal-db:
  store:
  worker:
