global:
  scrape_interval: 5s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: hopwatch
    authorization:
      credentials_file: admin-token # beside this file; docker-compose.yml puts it there
    static_configs:
      - targets: ["gateway:4101"]
