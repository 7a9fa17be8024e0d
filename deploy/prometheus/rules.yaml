# Alerts for Tutti. Each has a section of the same name in docs/runbooks.md.
# Scrape every replica, with honor_labels, so that tutti_gang_stranded keeps the gang's namespace.
groups:
  - name: tutti-gangs
    rules:
      - alert: TuttiGangStranded
        # No `for`: the grace period has already been waited out.
        expr: max by (namespace, gang, queue) (tutti_gang_stranded) == 1
        labels:
          severity: warning
        annotations:
          summary: "Gang {{ $labels.namespace }}/{{ $labels.gang }} held its devices while below its minimum"
          description: "See which members were missing: tutti evidence -n {{ $labels.namespace }} {{ $labels.gang }}"
          runbook: docs/runbooks.md#tuttigangstranded

      - alert: TuttiGangStalled
        expr: max by (namespace, gang, queue) (tutti_gang_stalled) == 1
        labels:
          severity: warning
        annotations:
          summary: "Gang {{ $labels.namespace }}/{{ $labels.gang }} has stopped sending heartbeats"
          description: "See what it held then: tutti evidence -n {{ $labels.namespace }} {{ $labels.gang }}"
          runbook: docs/runbooks.md#tuttigangstalled

      - alert: TuttiReleaseStuck
        expr: max by (queue) (tutti_longest_release_seconds) > 600
        labels:
          severity: warning
        annotations:
          summary: "A gang of queue {{ $labels.queue }} has been Releasing for {{ $value | humanizeDuration }}"
          description: Its pods are not gone or its devices are not free. `tutti list -A` says what it waits on.
          runbook: docs/runbooks.md#tuttireleasestuck

      - alert: TuttiRetryStorm
        expr: sum(increase(tutti_retries_total[15m])) > 10
        labels:
          severity: warning
        annotations:
          summary: 'Gangs were retried {{ $value | printf "%.0f" }} times in 15 minutes'
          description: Look for a common cause, such as a registry, a driver or the network.
          runbook: docs/runbooks.md#tuttiretrystorm

      - alert: TuttiLongWait
        expr: max by (queue) (tutti_overdue_gangs) > 0
        labels:
          severity: warning
        annotations:
          summary: "Gangs of queue {{ $labels.queue }} that wait beyond their maxWait: {{ $value }}"
          description: "`tutti list -A` shows them, and `tutti explain NAME` says what would let one start."
          runbook: docs/runbooks.md#tuttilongwait

      - alert: TuttiEvictionWithoutCheckpoint
        expr: sum by (queue) (increase(tutti_evictions_without_checkpoint_total[15m])) > 0
        labels:
          severity: warning
        annotations:
          summary: "A gang of queue {{ $labels.queue }} was evicted without a checkpoint"
          description: Its work since the last checkpoint is lost. `tutti report -A` shows how much.
          runbook: docs/runbooks.md#tuttievictionwithoutcheckpoint

      - alert: TuttiEvictionsPaused
        expr: max by (queue) (tutti_evictions_paused) == 1
        labels:
          severity: warning
        annotations:
          summary: "Evictions in queue {{ $labels.queue }} have paused, because its checkpoints keep failing"
          description: Other gangs wait for room that they could otherwise take back.
          runbook: docs/runbooks.md#tuttievictionspaused

      - alert: TuttiNodesDidNotCome
        expr: max by (namespace, gang, queue, pods, fitting, answer) (tutti_gang_order_failed) == 1
        labels:
          severity: warning
        annotations:
          summary: "The nodes that were ordered for {{ $labels.namespace }}/{{ $labels.gang }} did not come"
          description: >-
            Room was asked for {{ $labels.pods }} pods, and there was room for {{ $labels.fitting }}.
            The autoscaler's answer: {{ $labels.answer }}. `tutti explain` has its words.
          runbook: docs/runbooks.md#tuttinodesdidnotcome

      - alert: TuttiCannotOrderNodes
        expr: max by (queue) (tutti_provisioning_unavailable) == 1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "Queue {{ $labels.queue }} cannot ask for nodes"
          description: Its gangs start only if room appears by itself. `tutti doctor` gives the cause.
          runbook: docs/runbooks.md#tutticannotordernodes

      - alert: TuttiEvictionAwaitsApproval
        expr: max by (queue) (tutti_evictions_awaiting_approval) > 0
        for: 5m
        labels:
          severity: info
        annotations:
          summary: "An eviction in queue {{ $labels.queue }} awaits approval"
          description: Another gang waits until somebody runs `tutti approve`.
          runbook: docs/runbooks.md#tuttievictionawaitsapproval

      - alert: TuttiBackfillOverrun
        expr: max by (queue) (tutti_overrunning_gangs) > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "A backfilled gang of queue {{ $labels.queue }} runs beyond its expected duration"
          description: It cannot be evicted, and keeps the gang that it passed waiting.
          runbook: docs/runbooks.md#tuttibackfilloverrun

      - alert: TuttiSuspectNodes
        expr: max(tutti_suspect_nodes) > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "Suspect or faulty nodes: {{ $value }}"
          description: Gangs use them last or not at all. `tutti nodes` says which, and why.
          runbook: docs/runbooks.md#tuttisuspectnodes

  - name: tutti-operator
    rules:
      - alert: TuttiOperatorDown
        expr: absent(tutti_leader == 1)
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: No replica of Tutti leads, or none is scraped
          description: No gang is admitted or watched. Running gangs and other pods are not affected.
          runbook: docs/runbooks.md#tuttioperatordown

      - alert: TuttiFenceDown
        expr: max(tutti_fence_live) == 0
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: The API server does not call Tutti's device fence
          description: Gangs are admitted without holding their DRA devices, so other pods can take one first.
          runbook: docs/runbooks.md#tuttifencedown

      - alert: TuttiDeviceOverlap
        expr: sum(increase(tutti_device_overlaps_total[15m])) > 0
        labels:
          severity: critical
        annotations:
          summary: Two ResourceClaims held the same device
          description: The operator's log names the device and the claims. Check that only one pod uses it.
          runbook: docs/runbooks.md#tuttideviceoverlap

      - alert: TuttiHistoryNotStored
        expr: max(tutti_history_failing) == 1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: Tutti cannot store its history
          description: Admission goes on. Up to 100,000 records wait in the leader's memory.
          runbook: docs/runbooks.md#tuttihistorynotstored

      - alert: TuttiHistoryDropped
        expr: sum(increase(tutti_history_dropped_records_total[15m])) > 0
        labels:
          severity: critical
        annotations:
          summary: Tutti is dropping records of history
          description: The backlog is full, so gangs that are deleted now will be missing from reports.
          runbook: docs/runbooks.md#tuttihistorydropped
