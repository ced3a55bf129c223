# For lookups and the dashboard. It leads to replicas, since a worker knows only its own users.
apiVersion: v1
kind: Service
metadata:
  name: cordstream
spec:
  selector:
    app.kubernetes.io/name: cordstream
    app.kubernetes.io/component: replica
  ports: [{name: http, port: 8470, targetPort: http}]
---
# Every pod's own address, ready or not, for Prometheus.
apiVersion: v1
kind: Service
metadata:
  name: cordstream-nodes
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: cordstream
  ports: [{name: http, port: 8470, targetPort: http}]
