# Every key of the first release. It is only loaded, and must go on loading unedited.
listen: 127.0.0.1:4100
tls: {cert_file: cert.pem, key_file: key.pem}
auth: required
max_body: 64MiB
max_body_memory: 512MiB
drain_timeout: 5m
data_dir: hopwatch-data
trusted_proxies: [127.0.0.0/8, "::1"]
admin: {listen: "127.0.0.1:4101", token: example-admin-token, viewer_token: example-viewer-token}
redis:
  url: rediss://user:example-password@127.0.0.1:6379/0
  ca_file: cert.pem
  cluster: false
  sentinel: {master: limits, addresses: ["127.0.0.1:26379"], username: watcher, password: example-password}
  prefix: hopwatch
  timeout: 50ms
  on_failure: deny
upstreams:
  a:
    base_url: https://127.0.0.1:8000/v1
    api_key: ${HOPWATCH_UNSET_KEY:-example-upstream-key}
    auth_header: api-key
    headers: {x-org: example}
    ca_file: cert.pem
    request_usage: no
    connect_timeout: 5s
    read_timeout: 10m
    limits: {rpm: 1000, tpm: 2e6, concurrency: 100}
  b: {base_url: "http://127.0.0.1:8001"}
models:
  chat:
    targets:
      - {upstream: a, model: large, weight: 3, price: {input: 2.5, cached_input: 1.25, cache_write: 3, output: 10}}
    fallbacks:
      - {upstream: b, model: small, price: {input: 1}}
    balance: latency
    max_attempts: 3
    first_token_timeout: 30s
    hedge_after: 2s
  "code-*": {targets: [{upstream: a}, {upstream: b}], balance: affinity}
  embed: {targets: [{upstream: b}], balance: weighted}
teams:
  search:
    limits: {rpm: 900, tpm: 500_000, concurrency: 50}
    monthly_budget: 500
workloads:
  app:
    keys: [example-caller-key, "sha256:9f86d081884c7d659a2feaa0c55ad015a3bf4f1b2b0b822cd15d6c15b0f00a08"]
    models: [chat, "code-*"]
    limits: {rpm: 600, tpm: 200000, concurrency: 20}
    team: search
    model_limits: {chat: {rpm: 100, tpm: 50000, concurrency: 5}}
    shadow: true
    max_wait: 2s
    priority: high
    max_output_tokens: 4096
    monthly_budget: 200
    extra_paths: {upstream: b, paths: [files, batches]}
    ttft_target: 500ms
  batch: {priority: low, max_wait: 1m}
jwt:
  - {issuer: one, audience: hopwatch, secret: example-secret-of-more-than-32-bytes, workload_claim: app, workloads: [app]}
  - {issuer: two, audience: hopwatch, public_key_file: cert.pem, workloads: ["*"]}
  - {issuer: three, audience: hopwatch, jwks_url: "https://127.0.0.1:8443/jwks.json", workloads: [batch]}
telemetry: {access_log: access.log, otlp_endpoint: "http://127.0.0.1:4318", sample_ratio: 0.5}
alerts:
  - {name: slow, metric: ttft_p95, above: 2s, for: 5m, workload: app, model: chat, upstream: a, webhook: "http://127.0.0.1:9000/hook"}
  - {name: errors, metric: error_rate, above: 5%, team: search}
  - {name: pace, metric: tpot_p50, above: 100ms}
  - {name: overhead, metric: gateway_overhead_p99, above: 25ms}
  - {name: limits, metric: limit_usage, above: 0.9}
  - {name: budget, metric: budget_usage, above: 100%}
  - {name: redis, metric: limiter_degraded}
