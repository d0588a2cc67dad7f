# For docker-compose's `prometheus` profile. To be told of alerts, add your Alertmanager under `alerting`.
global:
  scrape_interval: 15s
  evaluation_interval: 15s
rule_files: [alerts.yml]
scrape_configs:
  - job_name: sandward
    static_configs:
      - targets: ["master:9464", "escalation:9464", "gateway:9464"]
  - job_name: sandward-bot
    static_configs:
      - targets: ["bot:9464"]
