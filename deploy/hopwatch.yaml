# The gateway of docker-compose.yml. Host names are that file's services.
listen: 0.0.0.0:4100

admin:
  listen: 0.0.0.0:4101
  token: ${HOPWATCH_ADMIN_TOKEN}

redis:
  url: redis://redis:6379

upstreams:
  sim:
    base_url: http://sim:8000/v1

workloads:
  local:
    keys:
      - ${HOPWATCH_KEY}
    limits: {rpm: 600, tpm: 200000, concurrency: 50}

telemetry:
  otlp_endpoint: http://jaeger:4318
