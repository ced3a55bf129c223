rule_files: [mirror_alerts.yml]
tests:
  - name: a mirror that stays behind, or is down
    interval: 1m
    input_series:
      - {series: 'up{job="cordstream-mirror",instance="a"}', values: 1x9}
      - {series: 'up{job="cordstream-mirror",instance="b"}', values: 1x9}
      - {series: 'up{job="cordstream-mirror",instance="c"}', values: 0x9}
      - {series: 'cordstream_mirror_current{instance="a"}', values: 0x9}
      - {series: 'cordstream_mirror_current{instance="b"}', values: 0 0 1x7}
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertstate="firing"})
        eval_time: 8m
        exp_samples: [{labels: '{instance="a"}', value: 1}, {labels: '{instance="c"}', value: 1}]
