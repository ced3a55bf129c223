# The whole system on one machine, fed by made-up readers. docs/deployment.md says how to start it.
x-cordstream: &cordstream
  build: ../..
  init: true
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped
  depends_on:
    kafka: {condition: service_healthy}

services:
  kafka:
    image: apache/kafka:4.1.1
    restart: unless-stopped
    environment:
      KAFKA_NODE_ID: "1"
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: PLAINTEXT://:9092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://kafka:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@kafka:9093
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_LOG_RETENTION_HOURS: "6"
      # The daemon uses transactions, and Kafka's own topics default to three brokers.
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: "1"
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: "1"
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: "1"
    volumes:
      - kafka:/var/lib/kafka/data
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "kafka:9092", --list]
      interval: 15s
      timeout: 15s
      retries: 8

  cordstream:
    <<: *cordstream
    environment:
      CORDSTREAM_HTTP__ADMIN_TOKEN: ${ADMIN_TOKEN:?set ADMIN_TOKEN in .env}
    ports: ["127.0.0.1:8470:8470"]
    stop_grace_period: 1m
    volumes:
      - ./cordstream.toml:/etc/cordstream/cordstream.toml:ro
      - state:/var/lib/cordstream

  producer:
    <<: *cordstream
    entrypoint: [python, /etc/cordstream/producer.py]
    healthcheck: {disable: true}
    volumes:
      - ./cordstream.toml:/etc/cordstream/cordstream.toml:ro
      - ./producer.py:/etc/cordstream/producer.py:ro

  prometheus:
    image: prom/prometheus:v3.5.0
    restart: unless-stopped
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ../prometheus:/etc/prometheus:ro
      - prometheus:/prometheus

  grafana:
    image: grafana/grafana:12.1.1
    restart: unless-stopped
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?set GRAFANA_PASSWORD in .env}
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/cordstream.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ../grafana/datasources.yml:/etc/grafana/provisioning/datasources/cordstream.yml:ro
      - ../grafana/dashboards.yml:/etc/grafana/provisioning/dashboards/cordstream.yml:ro
      - ../grafana/cordstream.json:/etc/grafana/dashboards/cordstream.json:ro

volumes:
  kafka:
  state:
  prometheus:
