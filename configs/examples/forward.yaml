# Callers keep their own provider keys. Hopwatch measures, and limits them all together.
auth: forward

upstreams:
  openai:
    base_url: https://api.openai.com/v1

workloads:
  default:
    limits: {concurrency: 100}
