# For the job `cordstream-mirror`. Load this file only if you run mirrors.
groups:
  - name: cordstream-mirror
    rules:
      - alert: CordstreamMirrorBehind
        expr: |
          cordstream_mirror_current == 0
          or up{job="cordstream-mirror"} == 0
          or absent(up{job="cordstream-mirror"})
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Redis has not been up to date for 5 minutes, so it may hold erased users.
          remedy: Read the mirror's log. If it is only slow, or is refilling, add mirrors.
