# Mirrors keep Redis equal to the memberships topic. To use them, set the URL below, make the
# Secret `cordstream-redis` with the key `password`, and list this file in kustomization.yaml.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: cordstream-mirror
spec:
  replicas: 2
  selector:
    matchLabels: &labels
      app.kubernetes.io/name: cordstream-mirror
  template:
    metadata:
      labels: *labels
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: cordstream
          image: cordstream
          args: [mirror, "redis://redis:6379", --listen, "0.0.0.0:8472"]
          env: [{name: CORDSTREAM_MIRROR__PASSWORD_FILE, value: /run/secrets/redis/password}]
          ports: [{name: http, containerPort: 8472}]
          resources:
            requests: {cpu: 500m, memory: 384Mi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            initialDelaySeconds: 30
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http}
          volumeMounts:
            - {name: config, mountPath: /etc/cordstream, readOnly: true}
            - {name: tokens, mountPath: /run/secrets/cordstream, readOnly: true}
            - {name: redis, mountPath: /run/secrets/redis, readOnly: true}
            - {name: state, mountPath: /var/lib/cordstream}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: config, configMap: {name: cordstream}}
        - {name: tokens, secret: {secretName: cordstream-tokens}}  # the config names its files
        - {name: redis, secret: {secretName: cordstream-redis}}
        - {name: state, emptyDir: {sizeLimit: 256Mi}}
        - {name: tmp, emptyDir: {sizeLimit: 256Mi}}
