# Replicas answer for every user. A new one fills its empty disk from Kafka, then becomes ready.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: cordstream-replica
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: &labels
      app.kubernetes.io/name: cordstream
      app.kubernetes.io/component: replica
  template:
    metadata:
      labels: *labels
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 60
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch  # else each mount opens the state to the group again
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector: {matchLabels: *labels}
      containers:
        - name: cordstream
          image: cordstream
          args: [serve]
          ports: [{name: http, containerPort: 8470}]
          resources:
            requests: {cpu: "1", memory: 1Gi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          startupProbe:  # a new pod compiles its kernels first
            httpGet: {path: /healthz, port: http}
            periodSeconds: 5
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          lifecycle:
            preStop:  # go on answering until the Service has let go of this pod
              exec: {command: [sleep, "5"]}
          volumeMounts:
            - {name: config, mountPath: /etc/cordstream, readOnly: true}
            - {name: tokens, mountPath: /run/secrets/cordstream, readOnly: true}
            - {name: state, mountPath: /var/lib/cordstream}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: config, configMap: {name: cordstream}}
        - {name: tokens, secret: {secretName: cordstream-tokens}}
        - {name: tmp, emptyDir: {sizeLimit: 256Mi}}
        - {name: state, emptyDir: {sizeLimit: 10Gi}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: cordstream-replica
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: cordstream
      app.kubernetes.io/component: replica
