# Two engines and a provider, behind replicas that share their limits through Redis.
listen: 0.0.0.0:4100
# tls: {cert_file: cert.pem, key_file: key.pem}
auth: required
max_body: 16MiB

admin:
  listen: 0.0.0.0:4101
  token: ${HOPWATCH_ADMIN_TOKEN}

redis:
  url: ${REDIS_URL:-redis://127.0.0.1:6379}
  prefix: production
  timeout: 25ms
  on_failure: local

upstreams:
  gpu-a: &engine
    base_url: http://127.0.0.1:8000/v1
    connect_timeout: 1s
    read_timeout: 2m
    # ca_file: ca.pem
  gpu-b:
    <<: *engine
    base_url: http://127.0.0.1:8001/v1
    request_usage: false
  azure:
    base_url: https://example.openai.azure.com/openai/v1
    api_key: ${AZURE_OPENAI_API_KEY}
    auth_header: api-key
    headers: {X-Org: acme}

models:
  chat:
    targets:
      - {upstream: gpu-a, model: qwen3-32b, weight: 3}
      - {upstream: gpu-b, model: qwen3-32b}
  "gpt-*":
    targets: [{upstream: azure}]

workloads:
  search-prod:
    keys:
      - ${APP_KEY}
    models: [chat, "gpt-*"]
    limits: {rpm: 600, tpm: 200000, concurrency: 50}
  batch:
    keys:
      - sha256:${BATCH_KEY_SHA256}
    models: [chat]
    limits:
      concurrency: 4

telemetry:
  access_log: stdout
  otlp_endpoint: http://127.0.0.1:4318
  sample_ratio: 0.25
