apiVersion: 1
providers:
  - name: cordstream
    type: file
    options:
      path: /etc/grafana/dashboards
