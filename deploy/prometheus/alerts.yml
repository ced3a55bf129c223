# One job is one deployment. docs/monitoring.md explains each alert.
groups:
  - name: cordstream
    rules:
      - alert: CordstreamDown
        expr: up{job="cordstream"} == 0 or absent(up{job="cordstream"})
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: A node cannot be scraped.
          remedy: Read the last lines of its log, which give the cause of an exit.

      - alert: CordstreamNotReady
        expr: cordstream_ready == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: A node has not been ready for 15 minutes.
          remedy: GET /readyz says what it is waiting for.

      - alert: CordstreamKafkaDown
        expr: cordstream_kafka_up == 0
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: A node cannot reach Kafka.
          remedy: Check the brokers, the network and the credentials. It reconnects by itself.

      - alert: CordstreamKafkaFlapping
        expr: increase(cordstream_faults_total{part="kafka"}[5m]) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: A node keeps losing its connection to Kafka.
          remedy: Its log gives the cause. Check the network, the brokers' load and any quota.

      - alert: CordstreamInputStalled
        expr: cordstream_consumer_lag > 0 and changes(cordstream_consumer_offset[2m]) == 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: Records wait in a partition, and none has been read for 10 minutes.
          remedy: The log says if the schema registry is away. Else look for an open transaction upstream, with `kafka-transactions.sh find-hanging`.

      - alert: CordstreamLagging
        expr: |
          sum by (job, instance) (cordstream_consumer_lag)
            > 1000 + 120 * sum by (job, instance) (clamp_min(deriv(cordstream_consumer_offset[5m]), 0))
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: A node is more than two minutes of work behind Kafka.
          remedy: Install the fast extra, give it more CPU, or add workers up to one per partition.

      - alert: CordstreamRejecting
        expr: |
          sum by (job) (rate(cordstream_records_total{outcome="rejected"}[5m]))
            / sum by (job) (rate(cordstream_records_total{outcome!~"replayed|expired"}[5m])) > 0.01
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Over 1% of records are rejected.
          remedy: Read the reasons on the Health view, then fix the producer or the schema.

      - alert: CordstreamEventsUnmatched
        expr: |
          sum by (job) (rate(cordstream_skipped_total{reason="no_topic"}[10m]))
            > sum by (job) (rate(cordstream_records_total{outcome="accepted"}[10m]))
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Most page views have no topic, so they are not counted.
          remedy: The site's URLs may have changed. `cordstream status` lists the commonest.

      # A model that still fits is not republished, so its own age says nothing.
      - alert: CordstreamModelStale
        expr: |
          time() - max by (job) (cordstream_refinement_timestamp_seconds)
            > 300 + 3 * max by (job) (cordstream_refinement_interval_seconds)
          and max by (job) (cordstream_model_version) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The model is no longer being checked against the data.
          remedy: Run `cordstream admin refine`, and read the leading worker's log.

      - alert: CordstreamModelWithheld
        expr: |
          sum by (job) (rate(cordstream_refinements_total{verdict="failed"}[30m]))
            / sum by (job) (rate(cordstream_refinements_total[30m])) > 0.5
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Most refinements fail.
          remedy: Read the leading worker's log, which has the cause.

      - alert: CordstreamPublishingStuck
        expr: |
          cordstream_publish_backlog > 0
          and changes(cordstream_publish_backlog[5m]) == 0
          and rate(cordstream_memberships_published_total[5m]) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Memberships wait to be published, and none is going out.
          remedy: Check the output topics' in-sync replicas and access rights, then the worker's log.

      - alert: CordstreamAudienceBroken
        expr: max by (job) (cordstream_audiences_broken) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: An audience names a segment that has ended, or a topic that was removed.
          remedy: "`cordstream audiences list` says which. Define it anew, or delete it."

      - alert: CordstreamDiskLow
        expr: cordstream_disk_free_bytes < clamp_min(cordstream_state_bytes, 2 ^ 30)
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Free space is under 1 GiB, or under the size of the state.
          remedy: Grow the volume, move backups off it, or set users.expire_after.

      - alert: CordstreamDiskFailing
        expr: increase(cordstream_faults_total{part="disk"}[5m]) > 0
        labels: {severity: critical}
        annotations:
          summary: A node cannot write its state.
          remedy: Free some space. Lookups go on meanwhile, and writing resumes by itself.

      - alert: CordstreamExpiryPaused
        expr: cordstream_expiry_paused == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The clock jumped, so users are being kept past their expiry.
          remedy: Correct the clock, or if it is right run `cordstream admin resume-expiry`.

      - alert: CordstreamHttpErrors
        expr: |
          sum by (job, instance) (rate(cordstream_http_responses_total{code="5xx"}[5m]))
            / sum by (job, instance) (rate(cordstream_http_responses_total[5m])) > 0.05
          and on (job, instance) cordstream_ready == 1
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: A ready node fails over 5% of its requests.
          remedy: Read its log, and run `cordstream check` on its state.
