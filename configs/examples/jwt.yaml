# Callers present a JWT whose "workload" claim names one of the workloads.
upstreams:
  local:
    base_url: http://127.0.0.1:8000/v1

workloads:
  search-prod:
    limits: {rpm: 600}
  search-dev:
    limits: {rpm: 60}

jwt:
  - issuer: https://id.example.com
    audience: hopwatch
    secret: ${JWT_SECRET} # for RS, PS, ES or EdDSA tokens, use public_key_file or jwks_url
    workloads: ["search-*"]
