global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  # List every worker and replica, never a load balancer. /metrics needs no token.
  - job_name: cordstream
    static_configs:
      - targets: ["cordstream:8470"]
