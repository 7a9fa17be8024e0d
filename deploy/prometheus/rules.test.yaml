# promtool test rules deploy/prometheus/rules.test.yaml
rule_files: [rules.yaml]
evaluation_interval: 1m
tests:
  - name: one scrape of a stranded gang is enough, and the alert names the gang
    interval: 1m
    input_series:
      - series: tutti_gang_stranded{namespace="team", gang="train", queue="a", instance="one"}
        values: _ _ 1 stale
    alert_rule_test:
      - {eval_time: 1m, alertname: TuttiGangStranded, exp_alerts: []}
      - eval_time: 2m
        alertname: TuttiGangStranded
        exp_alerts:
          - exp_labels: {severity: warning, namespace: team, gang: train, queue: a}
            exp_annotations:
              summary: Gang team/train held its devices while below its minimum
              description: "See which members were missing: tutti evidence -n team train"
              runbook: docs/runbooks.md#tuttigangstranded
      - {eval_time: 4m, alertname: TuttiGangStranded, exp_alerts: []}

  - name: a stalled gang and a paused queue alert at once, and only while that lasts
    interval: 1m
    input_series:
      - series: tutti_gang_stalled{namespace="team", gang="train", queue="a"}
        values: _ 1 stale
      - series: tutti_evictions_paused{queue="b"}
        values: 0 1 0
    promql_expr_test:
      - eval_time: 1m
        expr: count by (alertname, gang, queue) (ALERTS{queue!="", alertstate="firing"})
        exp_samples:
          - {labels: '{alertname="TuttiGangStalled", gang="train", queue="a"}', value: 1}
          - {labels: '{alertname="TuttiEvictionsPaused", queue="b"}', value: 1}
      - {eval_time: 2m, expr: 'ALERTS{queue!=""}', exp_samples: []}

  - name: a release is stuck after ten minutes
    interval: 1m
    input_series:
      - series: tutti_longest_release_seconds{queue="a"}
        values: 0+60x12 0x3
      - series: tutti_longest_release_seconds{queue="b"}
        values: 30x16
    promql_expr_test:
      - eval_time: 10m
        expr: count by (queue) (ALERTS{alertname="TuttiReleaseStuck", alertstate="firing"})
        exp_samples: []
      - eval_time: 11m
        expr: count by (queue) (ALERTS{alertname="TuttiReleaseStuck", alertstate="firing"})
        exp_samples: [{labels: '{queue="a"}', value: 1}]
      - eval_time: 14m
        expr: count by (queue) (ALERTS{alertname="TuttiReleaseStuck", alertstate="firing"})
        exp_samples: []

  - name: retries of all queues add up to a storm
    interval: 1m
    input_series:
      - series: tutti_retries_total{queue="a"}
        values: 0x15 2+2x3 8x20
      - series: tutti_retries_total{queue="b"}
        values: 0x15 2+2x3 8x20
    promql_expr_test:
      - eval_time: 17m
        expr: count by (queue) (ALERTS{alertname="TuttiRetryStorm", alertstate="firing"})
        exp_samples: []
      - eval_time: 20m
        expr: count by (queue) (ALERTS{alertname="TuttiRetryStorm", alertstate="firing"})
        exp_samples: [{labels: '{}', value: 1}]
      - eval_time: 36m
        expr: count by (queue) (ALERTS{alertname="TuttiRetryStorm", alertstate="firing"})
        exp_samples: []

  - name: old retries and a restart are no storm
    interval: 1m
    input_series:
      - series: tutti_retries_total{queue="a"}
        values: 500x15 0x3 1x10
    promql_expr_test:
      - eval_time: 15m
        expr: count by (queue) (ALERTS{alertname="TuttiRetryStorm", alertstate="firing"})
        exp_samples: []
      - eval_time: 17m
        expr: count by (queue) (ALERTS{alertname="TuttiRetryStorm", alertstate="firing"})
        exp_samples: []
      - eval_time: 25m
        expr: count by (queue) (ALERTS{alertname="TuttiRetryStorm", alertstate="firing"})
        exp_samples: []

  - name: a gang waits beyond its maxWait
    interval: 1m
    input_series:
      - series: tutti_overdue_gangs{queue="a"}
        values: 0 0 2 2 0
    promql_expr_test:
      - eval_time: 1m
        expr: count by (queue) (ALERTS{alertname="TuttiLongWait", alertstate="firing"})
        exp_samples: []
      - eval_time: 2m
        expr: count by (queue) (ALERTS{alertname="TuttiLongWait", alertstate="firing"})
        exp_samples: [{labels: '{queue="a"}', value: 1}]
      - eval_time: 4m
        expr: count by (queue) (ALERTS{alertname="TuttiLongWait", alertstate="firing"})
        exp_samples: []

  - name: a single eviction without a checkpoint
    interval: 1m
    input_series:
      - series: tutti_evictions_without_checkpoint_total{queue="a"}
        values: 0x4 1x20
    promql_expr_test:
      - eval_time: 4m
        expr: count by (queue) (ALERTS{alertname="TuttiEvictionWithoutCheckpoint", alertstate="firing"})
        exp_samples: []
      - eval_time: 5m
        expr: count by (queue) (ALERTS{alertname="TuttiEvictionWithoutCheckpoint", alertstate="firing"})
        exp_samples: [{labels: '{queue="a"}', value: 1}]
      - eval_time: 22m
        expr: count by (queue) (ALERTS{alertname="TuttiEvictionWithoutCheckpoint", alertstate="firing"})
        exp_samples: []

  - name: an approval is left for five minutes
    interval: 1m
    input_series:
      - series: tutti_evictions_awaiting_approval{queue="a"}
        values: 0 1x7 0
    promql_expr_test:
      - eval_time: 5m
        expr: count by (queue) (ALERTS{alertname="TuttiEvictionAwaitsApproval", alertstate="firing"})
        exp_samples: []
      - eval_time: 6m
        expr: count by (queue) (ALERTS{alertname="TuttiEvictionAwaitsApproval", alertstate="firing"})
        exp_samples: [{labels: '{queue="a"}', value: 1}]
      - eval_time: 9m
        expr: count by (queue) (ALERTS{alertname="TuttiEvictionAwaitsApproval", alertstate="firing"})
        exp_samples: []

  - name: a backfilled gang overruns for five minutes
    interval: 1m
    input_series:
      - series: tutti_overrunning_gangs{queue="a"}
        values: 0 1x7 0
    promql_expr_test:
      - eval_time: 5m
        expr: count by (queue) (ALERTS{alertname="TuttiBackfillOverrun", alertstate="firing"})
        exp_samples: []
      - eval_time: 6m
        expr: count by (queue) (ALERTS{alertname="TuttiBackfillOverrun", alertstate="firing"})
        exp_samples: [{labels: '{queue="a"}', value: 1}]
      - eval_time: 9m
        expr: count by (queue) (ALERTS{alertname="TuttiBackfillOverrun", alertstate="firing"})
        exp_samples: []

  - name: a failover is not an outage, but two standbys are
    interval: 1m
    input_series:
      - series: tutti_leader{instance="one"}
        values: 1 1 0x10
      - series: tutti_leader{instance="two"}
        values: 0 0 0 1 1 1 0x6
    promql_expr_test:
      - eval_time: 2m
        expr: count by (queue) (ALERTS{alertname="TuttiOperatorDown", alertstate="firing"})
        exp_samples: []
      - eval_time: 4m
        expr: count by (queue) (ALERTS{alertname="TuttiOperatorDown", alertstate="firing"})
        exp_samples: []
      - eval_time: 7m
        expr: count by (queue) (ALERTS{alertname="TuttiOperatorDown", alertstate="firing"})
        exp_samples: []
      - eval_time: 8m
        expr: count by (queue) (ALERTS{alertname="TuttiOperatorDown", alertstate="firing"})
        exp_samples: [{labels: '{}', value: 1}]

  - name: the operator is gone
    interval: 1m
    input_series:
      - series: tutti_leader{instance="one"}
        values: 1 1 stale
    promql_expr_test:
      - eval_time: 3m
        expr: count by (queue) (ALERTS{alertname="TuttiOperatorDown", alertstate="firing"})
        exp_samples: []
      - eval_time: 4m
        expr: count by (queue) (ALERTS{alertname="TuttiOperatorDown", alertstate="firing"})
        exp_samples: [{labels: '{}', value: 1}]

  - name: the fence is down for two minutes
    interval: 1m
    input_series:
      - series: tutti_fence_live
        values: 0 1 1 0x3 1
    promql_expr_test:
      - eval_time: 0m
        expr: count by (queue) (ALERTS{alertname="TuttiFenceDown", alertstate="firing"})
        exp_samples: []
      - eval_time: 4m
        expr: count by (queue) (ALERTS{alertname="TuttiFenceDown", alertstate="firing"})
        exp_samples: []
      - eval_time: 5m
        expr: count by (queue) (ALERTS{alertname="TuttiFenceDown", alertstate="firing"})
        exp_samples: [{labels: '{}', value: 1}]
      - eval_time: 7m
        expr: count by (queue) (ALERTS{alertname="TuttiFenceDown", alertstate="firing"})
        exp_samples: []

  - name: no fence is wanted where no devices are held
    interval: 1m
    input_series:
      - series: tutti_leader
        values: 1x10
    promql_expr_test:
      - eval_time: 10m
        expr: count by (queue) (ALERTS{alertname="TuttiFenceDown", alertstate="firing"})
        exp_samples: []

  - name: a single overlap
    interval: 1m
    input_series:
      - series: tutti_device_overlaps_total
        values: 0x4 1x20
    promql_expr_test:
      - eval_time: 4m
        expr: count by (queue) (ALERTS{alertname="TuttiDeviceOverlap", alertstate="firing"})
        exp_samples: []
      - eval_time: 5m
        expr: count by (queue) (ALERTS{alertname="TuttiDeviceOverlap", alertstate="firing"})
        exp_samples: [{labels: '{}', value: 1}]
      - eval_time: 22m
        expr: count by (queue) (ALERTS{alertname="TuttiDeviceOverlap", alertstate="firing"})
        exp_samples: []

  - name: the store of history is down until the backlog is full
    interval: 1m
    input_series:
      - series: tutti_history_failing
        values: 0 1x9 0x20
      - series: tutti_history_dropped_records_total
        values: 0x8 40x22
    promql_expr_test:
      - eval_time: 5m
        expr: count by (queue) (ALERTS{alertname="TuttiHistoryNotStored", alertstate="firing"})
        exp_samples: []
      - eval_time: 6m
        expr: count by (queue) (ALERTS{alertname="TuttiHistoryNotStored", alertstate="firing"})
        exp_samples: [{labels: '{}', value: 1}]
      - eval_time: 12m
        expr: count by (queue) (ALERTS{alertname="TuttiHistoryNotStored", alertstate="firing"})
        exp_samples: []
      - eval_time: 8m
        expr: count by (queue) (ALERTS{alertname="TuttiHistoryDropped", alertstate="firing"})
        exp_samples: []
      - eval_time: 9m
        expr: count by (queue) (ALERTS{alertname="TuttiHistoryDropped", alertstate="firing"})
        exp_samples: [{labels: '{}', value: 1}]
      - eval_time: 26m
        expr: count by (queue) (ALERTS{alertname="TuttiHistoryDropped", alertstate="firing"})
        exp_samples: []

  - name: a node is suspect until it is cleared
    interval: 1m
    input_series:
      - series: tutti_suspect_nodes
        values: 0 1x14 0x5
    promql_expr_test:
      - eval_time: 10m
        expr: count by (queue) (ALERTS{alertname="TuttiSuspectNodes", alertstate="firing"})
        exp_samples: []
      - eval_time: 11m
        expr: count by (queue) (ALERTS{alertname="TuttiSuspectNodes", alertstate="firing"})
        exp_samples: [{labels: '{}', value: 1}]
      - eval_time: 17m
        expr: count by (queue) (ALERTS{alertname="TuttiSuspectNodes", alertstate="firing"})
        exp_samples: []

  - name: an order for nodes fails, and a queue can place none
    interval: 1m
    input_series:
      - series: tutti_gang_order_failed{namespace="ml", gang="train", queue="q", pods="8", fitting="4", answer="Declined"}
        values: _ _ 1x3
      - series: tutti_provisioning_unavailable{queue="q"}
        values: 0 1x8 0x3
    alert_rule_test:
      - eval_time: 3m
        alertname: TuttiNodesDidNotCome
        exp_alerts:
          - exp_labels: {severity: warning, namespace: ml, gang: train, queue: q, pods: "8", fitting: "4", answer: Declined}
            exp_annotations:
              summary: The nodes that were ordered for ml/train did not come
              description: >-
                Room was asked for 8 pods, and there was room for 4.
                The autoscaler's answer: Declined. `tutti explain` has its words.
              runbook: docs/runbooks.md#tuttinodesdidnotcome
    promql_expr_test:
      - eval_time: 5m
        expr: count by (queue) (ALERTS{alertname="TuttiCannotOrderNodes", alertstate="firing"})
        exp_samples: []
      - eval_time: 6m
        expr: count by (queue) (ALERTS{alertname="TuttiCannotOrderNodes", alertstate="firing"})
        exp_samples: [{labels: '{queue="q"}', value: 1}]
