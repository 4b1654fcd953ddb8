# One provider and one workload. Every model goes to the provider.
upstreams:
  openai:
    base_url: https://api.openai.com/v1
    api_key: ${OPENAI_API_KEY}

workloads:
  app:
    keys:
      - ${APP_KEY}
