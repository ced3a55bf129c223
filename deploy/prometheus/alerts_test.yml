# promtool test rules alerts_test.yml
# Each case has a sick node or job `a`, and a healthy one `b` that comes close.
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: a node is down, but not for a restart
    interval: 1m
    input_series:
      - {series: 'up{job="cordstream",instance="a"}', values: 0x10}
      - {series: 'up{job="cordstream",instance="b"}', values: 1 1 1 0 0 0 1}
    promql_expr_test:
      - expr: &firing count by (alertname, job, instance) (ALERTS{alertstate="firing"})
        eval_time: 5m
        exp_samples: [{labels: '{alertname="CordstreamDown",job="cordstream",instance="a"}', value: 1}]

  - name: no node is left to scrape
    interval: 1m
    promql_expr_test:
      - expr: *firing
        eval_time: 5m
        exp_samples: [{labels: '{alertname="CordstreamDown",job="cordstream"}', value: 1}]

  - name: a node says that it is in trouble
    interval: 1m
    input_series:
      - &up {series: 'up{job="cordstream"}', values: 1x60}
      - {series: 'cordstream_ready{instance="a"}', values: 0x20}
      - {series: 'cordstream_ready{instance="b"}', values: 1x9 0x10}
      - {series: 'cordstream_kafka_up{instance="a"}', values: 0x20}
      - {series: 'cordstream_kafka_up{instance="b"}', values: 1x18 0 0}
      - {series: 'cordstream_expiry_paused{instance="a"}', values: 1x20}
      - {series: 'cordstream_expiry_paused{instance="b"}', values: 0x20}
    promql_expr_test:
      - expr: *firing
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="CordstreamNotReady",instance="a"}', value: 1}
          - {labels: '{alertname="CordstreamKafkaDown",instance="a"}', value: 1}
          - {labels: '{alertname="CordstreamExpiryPaused",instance="a"}', value: 1}

  - name: the same lag is long for a slow node, and short for a fast one
    interval: 1m
    input_series:
      - *up
      - {series: 'cordstream_consumer_lag{instance="a",partition="0"}', values: 50000x20}
      - {series: 'cordstream_consumer_lag{instance="b",partition="1"}', values: 50000x20}
      - {series: 'cordstream_consumer_offset{instance="a",partition="0"}', values: 0+2400x20}
      - {series: 'cordstream_consumer_offset{instance="b",partition="1"}', values: 0+60000x20}
      # A replica's offset is a batch of many users, which must not count as speed.
      - {series: 'cordstream_records_total{instance="a",outcome="replayed"}', values: 0+6000000x20}
    promql_expr_test:
      - expr: *firing
        eval_time: 20m
        exp_samples: [{labels: '{alertname="CordstreamLagging",instance="a"}', value: 1}]

  - name: one partition is stuck behind an open transaction, and a connection flaps
    interval: 1m
    input_series:
      - *up
      - {series: 'cordstream_consumer_lag{instance="a",partition="0"}', values: 3x20}
      - {series: 'cordstream_consumer_offset{instance="a",partition="0"}', values: 7x20}
      - {series: 'cordstream_consumer_lag{instance="b",partition="0"}', values: 3x20}
      - {series: 'cordstream_consumer_offset{instance="b",partition="0"}', values: 7+1x20}
      - {series: 'cordstream_faults_total{instance="a",part="kafka"}', values: 0+1x20}
      - {series: 'cordstream_faults_total{instance="b",part="kafka"}', values: 0x12 50 90x7}
    promql_expr_test:
      - expr: *firing
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="CordstreamInputStalled",instance="a"}', value: 1}
          - {labels: '{alertname="CordstreamKafkaFlapping",instance="a"}', value: 1}

  - name: rejects count as a share of the input
    interval: 1m
    input_series:
      - *up
      - {series: 'cordstream_records_total{job="a",outcome="accepted"}', values: 0+1000x20}
      - {series: 'cordstream_records_total{job="a",outcome="rejected"}', values: 0+20x20}
      - {series: 'cordstream_records_total{job="a",outcome="replayed"}', values: 0+3000x20}
      - {series: 'cordstream_records_total{job="b",outcome="accepted"}', values: 0+4000x20}
      - {series: 'cordstream_records_total{job="b",outcome="rejected"}', values: 0+20x20}
    promql_expr_test:
      - expr: *firing
        eval_time: 20m
        exp_samples: [{labels: '{alertname="CordstreamRejecting",job="a"}', value: 1}]

  - name: most page views have no topic
    interval: 1m
    input_series:
      - *up
      - {series: 'cordstream_skipped_total{job="a",reason="no_topic"}', values: 0+900x20}
      - {series: 'cordstream_records_total{job="a",outcome="accepted"}', values: 0x20}
      - {series: 'cordstream_skipped_total{job="b",reason="no_topic"}', values: 0+900x20}
      - {series: 'cordstream_skipped_total{job="b",reason="robot"}', values: 0+9000x20}
      - {series: 'cordstream_records_total{job="b",outcome="accepted"}', values: 0+1000x20}
    promql_expr_test:
      - expr: *firing
        eval_time: 20m
        exp_samples: [{labels: '{alertname="CordstreamEventsUnmatched",job="a"}', value: 1}]

  - name: a model is stale by its own interval, and not before there is one
    interval: 1m
    input_series:
      - *up
      - {series: 'cordstream_refinement_timestamp_seconds{job="a"}', values: 60x30}
      - {series: 'cordstream_refinement_interval_seconds{job="a"}', values: 60x30}
      - {series: 'cordstream_model_version{job="a"}', values: 3x30}
      - {series: 'cordstream_refinement_timestamp_seconds{job="b"}', values: 60x30}
      - {series: 'cordstream_refinement_interval_seconds{job="b"}', values: 3600x30}
      - {series: 'cordstream_model_version{job="b"}', values: 3x30}
      - {series: 'cordstream_refinement_timestamp_seconds{job="c"}', values: 0x30}
      - {series: 'cordstream_refinement_interval_seconds{job="c"}', values: 60x30}
      - {series: 'cordstream_model_version{job="c"}', values: 0x30}
    promql_expr_test:
      - expr: *firing
        eval_time: 30m
        exp_samples: [{labels: '{alertname="CordstreamModelStale",job="a"}', value: 1}]

  - name: refinements fail as a rule, not now and then
    interval: 1m
    input_series:
      - *up
      - {series: 'cordstream_refinements_total{job="a",verdict="failed"}', values: 0+1x30}
      - {series: 'cordstream_refinements_total{job="b",verdict="failed"}', values: 0x9 1x20}
      - {series: 'cordstream_refinements_total{job="b",verdict="unchanged"}', values: 0+1x30}
    promql_expr_test:
      - expr: *firing
        eval_time: 30m
        exp_samples: [{labels: '{alertname="CordstreamModelWithheld",job="a"}', value: 1}]

  - name: publishing is stuck, not merely finding nothing to send
    interval: 1m
    input_series:
      - *up
      - {series: 'cordstream_publish_backlog{instance="a"}', values: 9000x20}
      - {series: 'cordstream_publish_backlog{instance="b"}', values: 9000-100x20}
      - {series: 'cordstream_memberships_published_total{instance="a"}', values: 5x20}
      - {series: 'cordstream_memberships_published_total{instance="b"}', values: 5x20}
    promql_expr_test:
      - expr: *firing
        eval_time: 20m
        exp_samples: [{labels: '{alertname="CordstreamPublishingStuck",instance="a"}', value: 1}]

  - name: the disk is low for its state, or failing
    interval: 1m
    input_series:
      - *up
      - {series: 'cordstream_disk_free_bytes{instance="a"}', values: 3000000000x20}
      - {series: 'cordstream_state_bytes{instance="a"}', values: 4000000000x20}
      - {series: 'cordstream_disk_free_bytes{instance="b"}', values: 3000000000x20}
      - {series: 'cordstream_state_bytes{instance="b"}', values: 1000x20}
      - {series: 'cordstream_faults_total{instance="a",part="disk"}', values: 0x18 1 2}
      - {series: 'cordstream_faults_total{instance="b",part="kafka"}', values: 0x18 1 2}
    promql_expr_test:
      - expr: *firing
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="CordstreamDiskLow",instance="a"}', value: 1}
          - {labels: '{alertname="CordstreamDiskFailing",instance="a"}', value: 1}

  - name: server errors count, but not the probes of a node that is restoring
    interval: 1m
    input_series:
      - *up
      - {series: 'cordstream_http_responses_total{instance="a",code="2xx"}', values: 0+90x20}
      - {series: 'cordstream_http_responses_total{instance="a",code="5xx"}', values: 0+10x20}
      - {series: 'cordstream_ready{instance="a"}', values: 1x20}
      - {series: 'cordstream_http_responses_total{instance="b",code="5xx"}', values: 0+10x20}
      - {series: 'cordstream_ready{instance="b"}', values: 0x20}
    promql_expr_test:
      - expr: *firing
        eval_time: 13m
        exp_samples: [{labels: '{alertname="CordstreamHttpErrors",instance="a"}', value: 1}]

  - name: a broken audience is reported once for all the nodes
    interval: 1m
    input_series:
      - *up
      - {series: 'cordstream_audiences_broken{job="cordstream",instance="a"}', values: 0 1x9}
      - {series: 'cordstream_audiences_broken{job="cordstream",instance="b"}', values: 0 1x9}
    promql_expr_test:
      - expr: *firing
        eval_time: 8m
        exp_samples: [{labels: '{alertname="CordstreamAudienceBroken", job="cordstream"}', value: 1}]
