# Generated from charts/tutti by `make generate`. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: historybatches.tutti.dev
  labels:
    app.kubernetes.io/name: tutti
    app.kubernetes.io/version: 0.1.0
spec:
  group: tutti.dev
  names:
    categories: []
    kind: HistoryBatch
    listKind: HistoryBatchList
    plural: historybatches
    singular: historybatch
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .metadata.annotations.tutti\.dev/since
      name: Since
      type: string
    - jsonPath: .metadata.annotations.tutti\.dev/until
      name: Until
      type: string
    - jsonPath: .metadata.annotations.tutti\.dev/bytes
      name: Bytes
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Records of history. Only the operator writes them.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            properties:
              decisions:
                default: ''
                description: Decision records, likewise.
                type: string
              format:
                default: 1
                description: The version of the packing and of the records.
                type: integer
              usage:
                default: ''
                description: 'Usage records: JSON, compressed with xz, in base64.'
                type: string
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: historyqueries.tutti.dev
  labels:
    app.kubernetes.io/name: tutti
    app.kubernetes.io/version: 0.1.0
spec:
  group: tutti.dev
  names:
    categories: []
    kind: HistoryQuery
    listKind: HistoryQueryList
    plural: historyqueries
    singular: historyquery
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: A request for a namespace's history, which `tutti report` and `tutti history` make.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            properties:
              gang:
                description: Only gangs of this name.
                maxLength: 253
                type: string
              namespace:
                description: 'Only in kube-system: the namespace to ask about, or else all. Any other query is about
                  its own.'
                maxLength: 253
                type: string
              queue:
                description: Only this queue.
                maxLength: 253
                type: string
              since:
                description: The start of the period.
                format: date-time
                type: string
              subject:
                description: Usage or Decisions.
                enum:
                - Usage
                - Decisions
                type: string
              summary:
                default: false
                description: All but the largest gangs may be rolled up.
                type: boolean
              until:
                description: The end of the period.
                format: date-time
                type: string
            required:
            - subject
            type: object
          status:
            properties:
              gaps:
                description: What could not be read.
                items:
                  type: string
                type: array
              page:
                description: Which page of the answer this is, from 1. Each replaces the one before.
                type: integer
              pages:
                description: How many pages the answer has. After the last, the query is deleted.
                type: integer
              records:
                description: This page's records, packed as in a HistoryBatch.
                type: string
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: nodehealths.tutti.dev
  labels:
    app.kubernetes.io/name: tutti
    app.kubernetes.io/version: 0.1.0
spec:
  group: tutti.dev
  names:
    categories: []
    kind: NodeHealth
    listKind: NodeHealthList
    plural: nodehealths
    singular: nodehealth
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.state
      name: State
      type: string
    - jsonPath: .status.message
      name: Message
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: What Tutti holds against the node of this name.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            properties:
              clear:
                description: Each new value makes Tutti forget the node's strikes. `tutti nodes clear` sets it.
                maxLength: 64
                type: string
            type: object
          status:
            description: Only the operator writes it.
            properties:
              clearedAt:
                description: Strikes from before this do not count.
                format: date-time
                type: string
              down:
                description: The node stopped being ready without having been cordoned, and is not back.
                type: boolean
              faults:
                description: The conditions, labels and devices that report a fault now.
                items:
                  type: string
                maxItems: 16
                type: array
              handledClear:
                description: The last spec.clear that was carried out.
                type: string
              maintenanceAt:
                description: The time that is announced for maintenance. 1970 if the announcement gives none.
                format: date-time
                type: string
              message:
                description: Why, as a sentence.
                type: string
              state:
                description: A Suspect node is used last. One that is Faulty or in Maintenance is not used.
                enum:
                - Healthy
                - Suspect
                - Faulty
                - Maintenance
                type: string
              strikes:
                description: The latest failures of gangs here, one for each gang, and the latest repairs.
                items:
                  properties:
                    at:
                      description: When it was given.
                      format: date-time
                      type: string
                    cause:
                      description: What happened.
                      type: string
                    gang:
                      description: The namespace and name of the gang that failed here. Absent for a fault that
                        has been repaired.
                      type: string
                    gangUid:
                      description: That gang's UID.
                      type: string
                  required:
                  - at
                  - cause
                  type: object
                maxItems: 16
                type: array
              unreadableMaintenance:
                description: A label or taint that announces maintenance at a time that cannot be read. It stops
                  no gang.
                type: string
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: podgroups.tutti.dev
  labels:
    app.kubernetes.io/name: tutti
    app.kubernetes.io/version: 0.1.0
spec:
  group: tutti.dev
  names:
    categories:
    - tutti
    kind: PodGroup
    listKind: PodGroupList
    plural: podgroups
    shortNames:
    - gang
    - gangs
    singular: podgroup
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .status.members.running
      name: Running
      type: integer
    - jsonPath: .spec.minMember
      name: Min
      type: integer
    - jsonPath: .status.queue
      name: Queue
      type: string
    - jsonPath: .status.attempt
      name: Attempt
      type: integer
    - jsonPath: .status.reason
      name: Reason
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.message
      name: Message
      priority: 1
      type: string
    - jsonPath: .status.estimatedStart
      name: Estimated Start
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: A set of pods that start together or not at all.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: What the gang needs, and what is done when it does not get it.
            properties:
              backoff:
                default: 30s
                description: The wait before the first retry. It doubles each time, with jitter, up to 10m.
                maxLength: 64
                pattern: ^(?:0|(?:(?:[0-9]{1,12}(?:\.[0-9]{0,12})?|\.[0-9]{1,12})(?:ns|us|µs|μs|ms|s|m|h)){1,6})$
                type: string
              costCenter:
                description: Carried into audit records and reports.
                maxLength: 253
                type: string
              deviceModels:
                default: PreferSame
                description: 'Whether the pods of a role get GPUs of one model: PreferSame where that fits, always
                  the Same, or Any.'
                enum:
                - PreferSame
                - Same
                - Any
                type: string
              expectedDuration:
                description: How long the job runs. Lets it backfill, and tells others when its devices come free.
                maxLength: 64
                pattern: ^(?:0|(?:(?:[0-9]{1,12}(?:\.[0-9]{0,12})?|\.[0-9]{1,12})(?:ns|us|µs|μs|ms|s|m|h)){1,6})$
                type: string
              gracePeriod:
                default: 10m
                description: 'How long the gang may stay below its minimum: from admission, from when a later stage
                  is due, or from losing a member.'
                maxLength: 64
                pattern: ^(?:0|(?:(?:[0-9]{1,12}(?:\.[0-9]{0,12})?|\.[0-9]{1,12})(?:ns|us|µs|μs|ms|s|m|h)){1,6})$
                type: string
              maxRetries:
                default: 3
                description: Attempts after the first. Preemption spends none.
                maximum: 1000
                minimum: 0
                type: integer
              maxRuntime:
                description: 'The time that the gang may be Running, over all attempts. It gets its queue''s notice
                  before the end, and is then Cancelled. Default, and at most: its queue''s.'
                maxLength: 64
                pattern: ^(?:0|(?:(?:[0-9]{1,12}(?:\.[0-9]{0,12})?|\.[0-9]{1,12})(?:ns|us|µs|μs|ms|s|m|h)){1,6})$
                type: string
              maxWait:
                description: Waiting longer than this raises an alert.
                maxLength: 64
                pattern: ^(?:0|(?:(?:[0-9]{1,12}(?:\.[0-9]{0,12})?|\.[0-9]{1,12})(?:ns|us|µs|μs|ms|s|m|h)){1,6})$
                type: string
              membership:
                default: Running
                description: 'What makes a pod a member: it is Running, it is Ready, or it has Reported its rendezvous.
                  A pod that succeeded stays one.'
                enum:
                - Running
                - Ready
                - Reported
                type: string
              minMember:
                description: Pods that must run together. More may join as room appears.
                maximum: 20000
                minimum: 1
                type: integer
              minResources:
                additionalProperties:
                  anyOf:
                  - type: integer
                  - type: string
                  maxLength: 64
                  minimum: 0
                  pattern: ^\+?([0-9]{1,24}(\.[0-9]{0,12})?|\.[0-9]{1,12})([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,2})?$
                  x-kubernetes-int-or-string: true
                description: The gang is not admitted until its queue can grant at least this.
                maxProperties: 64
                type: object
              onPartialStart:
                default: Retry
                description: 'What is done when the grace period ends: Retry or Cancel the whole job, or only Alert.'
                enum:
                - Retry
                - Cancel
                - Alert
                type: string
              onStall:
                default: Alert
                description: 'What is done about a stall: only Alert, or Retry or Cancel the whole job.'
                enum:
                - Alert
                - Retry
                - Cancel
                type: string
              policies:
                description: What a member's failure, eviction or completion does to the whole job. The first match
                  applies.
                items:
                  properties:
                    action:
                      description: What is then done to the whole job. Restart spends a retry.
                      enum:
                      - Restart
                      - Cancel
                      - Complete
                      type: string
                    event:
                      description: What happens to a member.
                      enum:
                      - PodFailed
                      - PodEvicted
                      - RoleCompleted
                      type: string
                    exitCodes:
                      description: 'Only these exit codes count, for PodFailed. Default: any failure.'
                      items:
                        maximum: 255
                        minimum: 1
                        type: integer
                      maxItems: 255
                      type: array
                    role:
                      description: 'Only members of this role count. Default: every role.'
                      maxLength: 63
                      pattern: ^[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$
                      type: string
                  required:
                  - event
                  - action
                  type: object
                  x-kubernetes-validations:
                  - message: exitCodes go only with the event PodFailed
                    rule: '!has(self.exitCodes) || self.event == ''PodFailed'''
                maxItems: 32
                type: array
              preemptible:
                default: false
                description: The job can recover from eviction. Only such gangs are evicted, and only they borrow
                  capacity.
                type: boolean
              priorityClassName:
                description: 'Orders the gang in its queue. Default: the priority of its pods.'
                maxLength: 253
                pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                type: string
              queue:
                default: default
                description: The Queue that the gang draws on. In a namespace with the label tutti.dev/queue, default
                  stands for the queue that the label names.
                maxLength: 253
                pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                type: string
              roles:
                description: A minimum for each role, which holds as well as minMember.
                items:
                  properties:
                    minMember:
                      description: Pods of this role that must run.
                      maximum: 20000
                      minimum: 0
                      type: integer
                    name:
                      description: The pod label tutti.dev/role, or one of the workload's own roles. Letter case
                        is ignored.
                      maxLength: 63
                      pattern: ^[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$
                      type: string
                  required:
                  - name
                  - minMember
                  type: object
                maxItems: 64
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              stallTimeout:
                default: 30m
                description: An attempt that has sent a heartbeat, and then none from any member for this long,
                  is stalled. 0 means never.
                maxLength: 64
                pattern: ^(?:0|(?:(?:[0-9]{1,12}(?:\.[0-9]{0,12})?|\.[0-9]{1,12})(?:ns|us|µs|μs|ms|s|m|h)){1,6})$
                type: string
              topology:
                description: Keeps the members close together.
                properties:
                  preferred:
                    description: Up to 8 node labels with commas, the narrowest first; members share one value of
                      the first where they fit, or else of the next.
                    maxLength: 2560
                    pattern: ^([a-z0-9]([-a-z0-9.]*[a-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?( *,
                      *([a-z0-9]([-a-z0-9.]*[a-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?){0,7}$
                    type: string
                  required:
                    description: A node label; all members run on nodes that share one value of it.
                    maxLength: 317
                    pattern: ^([a-z0-9]([-a-z0-9.]*[a-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$
                    type: string
                  segment:
                    description: Divides the ranks into runs of equal size, each of which starts whole and within
                      one domain.
                    properties:
                      label:
                        description: A node label; the pods of each segment run on nodes that share one value of
                          it.
                        maxLength: 317
                        pattern: ^([a-z0-9]([-a-z0-9.]*[a-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$
                        type: string
                      roles:
                        description: 'The roles that are divided into segments. Default: those that ask for GPUs
                          or have claims.'
                        items:
                          maxLength: 63
                          pattern: ^[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$
                          type: string
                        maxItems: 64
                        minItems: 1
                        type: array
                      size:
                        description: Pods in a segment.
                        maximum: 20000
                        minimum: 1
                        type: integer
                    required:
                    - label
                    - size
                    type: object
                type: object
              ttlSecondsAfterFinished:
                description: 'Deletes the PodGroup this long after it finishes. Default: it is kept.'
                maximum: 2147483647
                minimum: 0
                type: integer
            required:
            - minMember
            type: object
            x-kubernetes-validations:
            - message: the roles' minimums add up to more than 20000 pods
              rule: '!has(self.roles) || self.roles.map(r, r.minMember).sum() <= 20000'
            - message: minMember must be a multiple of topology.segment.size; if some pods are in no segment, name
                the roles of the others in topology.segment.roles
              rule: has(self.roles) || !has(self.topology) || !has(self.topology.segment) || has(self.topology.segment.roles)
                || self.minMember % self.topology.segment.size == 0
          status:
            description: What Tutti has seen and decided. Only the operator writes it.
            properties:
              abandonedPlacements:
                description: Placements that were found held but not committed, as after a crash, and were undone.
                type: integer
              admittedAt:
                description: When the current attempt was admitted.
                format: date-time
                type: string
              attempt:
                description: The current attempt, from 1.
                type: integer
              avoidNodes:
                description: Nodes on which members failed. Later attempts use them only if there is no other choice.
                items:
                  type: string
                type: array
              backfill:
                description: Set if the gang passed another on the promise of its expected duration.
                properties:
                  overrun:
                    description: This gang has not ended, and keeps the gang that it passed waiting.
                    type: boolean
                  passed:
                    description: The namespace and name of the gang that this one passed.
                    type: string
                  passedUid:
                    description: That gang's UID.
                    type: string
                  until:
                    description: When this gang is expected to have ended.
                    format: date-time
                    type: string
                required:
                - passed
                - passedUid
                - until
                type: object
              blockedBy:
                description: Gangs of the same namespace that hold what this one needs.
                items:
                  type: string
                type: array
              completions:
                description: 'Set for a written or adopted PodGroup: the pods that its Jobs will not run again.'
                properties:
                  count:
                    description: Pods of the gang's Jobs that have succeeded, in any attempt. Counting stops at
                      the minimum.
                    type: integer
                  jobs:
                    description: The ends of the Jobs' UIDs. The count is void once another Job's pods wait for
                      the gang to start.
                    items:
                      type: string
                    type: array
                  pods:
                    description: The ends of the UIDs of those that still exist.
                    items:
                      type: string
                    type: array
                type: object
              conditions:
                description: Admitted, Whole and Stranded; and Stalled, once the gang has been.
                items:
                  properties:
                    lastTransitionTime:
                      description: When the status last changed.
                      format: date-time
                      type: string
                    message:
                      description: The cause, as a sentence.
                      type: string
                    observedGeneration:
                      description: The generation of the spec that this is about.
                      type: integer
                    reason:
                      description: The cause, as one word.
                      type: string
                    status:
                      description: True or False.
                      type: string
                    type:
                      description: What the condition is about.
                      type: string
                  required:
                  - type
                  - status
                  - reason
                  - lastTransitionTime
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              estimatedStart:
                description: By when the waiting gang should start, if gangs run as long as they say and no others
                  arrive. Absent where that would be a guess.
                format: date-time
                type: string
              evictedMembers:
                description: The latest members that kube-scheduler preempted, or that anything else but Tutti evicted.
                items:
                  properties:
                    at:
                      description: When it was evicted.
                      format: date-time
                      type: string
                    attempt:
                      description: The attempt that the member belonged to.
                      type: integer
                    lostGpuSeconds:
                      description: The GPU time that this member worked since the last checkpoint.
                      type: number
                    message:
                      description: That condition's message.
                      type: string
                    node:
                      description: The node that it was on.
                      type: string
                    pod:
                      description: Its name.
                      type: string
                    preemptor:
                      description: The namespace and name of the pod for which it was preempted. Empty if no Event
                        names one.
                      type: string
                    reason:
                      description: The reason of its DisruptionTarget condition, such as PreemptionByScheduler.
                      type: string
                    seenAt:
                      description: When Tutti saw that.
                      format: date-time
                      type: string
                    uid:
                      description: Its UID.
                      type: string
                  required:
                  - attempt
                  - pod
                  - uid
                  - node
                  - at
                  - seenAt
                  type: object
                maxItems: 16
                type: array
              evictionCheckpoint:
                description: How the save before its last eviction went. Absent if the gang reports no checkpoints.
                properties:
                  at:
                    description: When the gang was evicted.
                    format: date-time
                    type: string
                  saved:
                    description: Whether it had stored a checkpoint since its notice.
                    type: boolean
                required:
                - at
                - saved
                type: object
              finishedAt:
                description: When the gang became Succeeded, Failed or Cancelled.
                format: date-time
                type: string
              firstAttemptOfRun:
                description: Rises when new pods reuse a finished PodGroup. Pods that succeeded before it are not
                  members.
                type: integer
              gaveWay:
                description: Set once the gang has given way to a pending pod, until its waiting pods are placed.
                properties:
                  times:
                    description: How often the gang has given way while its present pods wait.
                    type: integer
                  until:
                    description: When the last time ends, at the latest.
                    format: date-time
                    type: string
                required:
                - times
                - until
                type: object
              handledEviction:
                description: The last notice that was carried out.
                type: string
              handledRequest:
                description: The last `tutti cancel` or `tutti retry` that was carried out.
                type: string
              history:
                description: What `tutti report` and `tutti history` keep after the PodGroup has gone.
                properties:
                  decisions:
                    description: The latest decisions.
                    items:
                      properties:
                        action:
                          description: Such as Submitted, Admitted, Approved, Noticed, Evicted, Stopped, Recovered
                            or Ended.
                          type: string
                        at:
                          description: When it was made.
                          format: date-time
                          type: string
                        attempt:
                          description: The attempt that it belongs to.
                          type: integer
                        by:
                          description: The user who submitted the gang, granted it a priority, or approved its eviction.
                          type: string
                        cause:
                          description: Why, as one word. For Ended, the phase.
                          type: string
                        forGang:
                          description: The namespace and name of the gang that gets the room.
                          type: string
                        lostGpuSeconds:
                          description: The work that it lost.
                          type: number
                        message:
                          description: The same, as a sentence.
                          type: string
                        number:
                          description: Its place among all of the gang's decisions.
                          type: integer
                        recoverySeconds:
                          description: For Recovered, the time from the interruption to computing again.
                          type: number
                        rule:
                          description: The rule that allows it.
                          type: string
                      type: object
                    maxItems: 32
                    type: array
                  intervals:
                    description: The latest times in which the gang ran at one size.
                    items:
                      properties:
                        attempt:
                          description: The attempt that it belongs to.
                          type: integer
                        before:
                          additionalProperties:
                            type: number
                          description: The gang's GPU-seconds before this interval, by kind.
                          type: object
                        costCenter:
                          description: The cost center that the attempt was admitted with.
                          type: string
                        gpuModels:
                          additionalProperties:
                            type: number
                          description: The GPUs that it holds, by model.
                          type: object
                        number:
                          description: Its place among all of the gang's intervals.
                          type: integer
                        queue:
                          description: The queue that the attempt was admitted in.
                          type: string
                        queuedAt:
                          description: When the interval before it ended, or else when the gang was created.
                          format: date-time
                          type: string
                        resizedAt:
                          description: When its number of GPUs changed. If that lasts, a new interval begins.
                          format: date-time
                          type: string
                        since:
                          description: When the attempt was admitted, or went on at another size.
                          format: date-time
                          type: string
                        until:
                          description: When the gang last held a GPU. Absent while it does.
                          format: date-time
                          type: string
                      required:
                      - number
                      - attempt
                      - queuedAt
                      - since
                      - queue
                      type: object
                    maxItems: 16
                    type: array
                  submitter:
                    description: The user who created the workload or the PodGroup.
                    type: string
                type: object
              hold:
                description: Set while room is held for the gang's waiting pods, against pods of their priority
                  or less.
                properties:
                  cause:
                    description: Preemption if the room is being freed for the gang, and Protection if it comes
                      free by itself.
                    enum:
                    - Preemption
                    - Protection
                    type: string
                  nodes:
                    description: The first few of the nodes. Empty while the hold has lapsed.
                    items:
                      type: string
                    type: array
                  since:
                    description: When the hold began.
                    format: date-time
                    type: string
                  until:
                    description: When it lapses for a minute, if the gang has not started by then.
                    format: date-time
                    type: string
                required:
                - cause
                - since
                - until
                type: object
              injected:
                description: What webhooks added to the pods of later stages in an earlier attempt. The next plans
                  with it.
                items:
                  properties:
                    nodeSelector:
                      additionalProperties:
                        type: string
                      description: The further labels that each pod asked of its node.
                      type: object
                    requests:
                      additionalProperties:
                        type: string
                      description: The further requests of each pod.
                      type: object
                    role:
                      description: The role whose pods had more than their template.
                      type: string
                  required:
                  - role
                  type: object
                type: array
              interruptedAt:
                description: When a running gang was interrupted, until it computes again.
                format: date-time
                type: string
              members:
                description: Counts of the gang's pods.
                properties:
                  created:
                    description: Pods that exist and have not failed.
                    type: integer
                  minimum:
                    description: Members that the gang needs now.
                    type: integer
                  placed:
                    description: Pods that were ungated for the scheduler and have not ended.
                    type: integer
                  running:
                    description: Pods that are members by spec.membership and have not ended.
                    type: integer
                  succeeded:
                    description: Pods that ended well.
                    type: integer
                type: object
              message:
                description: The same, as a sentence.
                type: string
              notice:
                description: Set while the gang is to be evicted.
                properties:
                  cause:
                    description: Why the gang is to be evicted.
                    enum:
                    - PartialStart
                    - MemberLost
                    - MemberRefused
                    - Policy
                    - Preempted
                    - Reclaimed
                    - BackfillOverrun
                    - Reserved
                    - WindowClosed
                    - Stalled
                    - TimeLimit
                    - NodeFault
                    - NodeMaintenance
                    - Yielded
                    - Revised
                    - Suspended
                    - Requested
                    type: string
                  evictAt:
                    description: The deadline. Absent while the eviction awaits approval, or is only a dry run.
                    format: date-time
                    type: string
                  forGang:
                    description: The namespace and name of the gang that gets the room. Empty if the room is wanted
                      at a set time.
                    type: string
                  forUid:
                    description: That gang's UID.
                    type: string
                  id:
                    description: Names this eviction, for its approval.
                    type: string
                  notifiedAt:
                    description: When the notice begins. Checkpoints after this end it early, unless it is for a
                      set time.
                    format: date-time
                    type: string
                  pods:
                    description: The surplus pods of an elastic gang that must go. Absent if the whole gang must.
                    items:
                      type: string
                    type: array
                  queueGeneration:
                    description: The generation of the victim's Queue that the rule was read from.
                    type: integer
                  rule:
                    description: The rule that allows it.
                    type: string
                  since:
                    description: When the eviction was proposed.
                    format: date-time
                    type: string
                required:
                - id
                - cause
                - forGang
                - forUid
                - since
                type: object
              phase:
                description: Pending, Admitted, Running, Releasing, Succeeded, Failed or Cancelled.
                enum:
                - Pending
                - Admitted
                - Running
                - Releasing
                - Succeeded
                - Failed
                - Cancelled
                type: string
              placements:
                description: The placements that are committed and may still have gated pods.
                items:
                  type: string
                type: array
              preemption:
                description: Set while pods outside any gang are preempted for this one, or that awaits approval.
                properties:
                  id:
                    description: Names this set of pods, for its approval.
                    type: string
                  pods:
                    description: How many pods it is.
                    type: integer
                  started:
                    description: The pods are being deleted. If not, that awaits approval.
                    type: boolean
                required:
                - id
                - pods
                type: object
              priorityGrant:
                description: The PriorityGrant that lifts the gang above its queue's maxPriority.
                properties:
                  grantedBy:
                    description: The user who created it.
                    type: string
                  name:
                    description: The PriorityGrant's name.
                    type: string
                  priority:
                    description: The priority that it lets the gang have.
                    type: integer
                  uid:
                    description: Its UID.
                    type: string
                required:
                - name
                - uid
                - grantedBy
                - priority
                type: object
              provisioning:
                description: The latest order for nodes, until the pods that it is for are bound.
                properties:
                  answer:
                    description: What the autoscaler said last.
                    properties:
                      kind:
                        description: Accepted; Provisioned, if nodes are on their way; Declined for now; Expired,
                          if they are no longer booked; or Failed for good.
                        enum:
                        - Accepted
                        - Provisioned
                        - Declined
                        - Expired
                        - Failed
                        type: string
                      message:
                        description: The same, in the words of the autoscaler, or of the API server if that refused
                          the order.
                        type: string
                    required:
                    - kind
                    type: object
                  asked:
                    description: What they need in all.
                    type: string
                  basis:
                    description: A hash of those pods and the queue's settings. The order is replaced when that
                      changes.
                    type: string
                  cause:
                    description: Why the order was withdrawn.
                    type: string
                  className:
                    description: The ProvisioningRequest's class.
                    type: string
                  domain:
                    description: The value of the required topology's label that was asked for. Absent if the autoscaler
                      chooses.
                    type: string
                  failedDomains:
                    description: The values that earlier orders asked for in vain.
                    items:
                      type: string
                    maxItems: 16
                    type: array
                  failures:
                    description: How many of them failed or timed out.
                    type: integer
                  firstSince:
                    description: When the first order of this wait was placed.
                    format: date-time
                    type: string
                  fitting:
                    description: For how many of the pods there is room so far.
                    type: integer
                  id:
                    description: The label tutti.dev/order of the objects that stand for the order.
                    type: string
                  idleGpus:
                    description: The GPUs in that room, while it is kept for the gang.
                    type: number
                  lastFailure:
                    description: The latest order that failed or timed out.
                    properties:
                      answer:
                        description: What the autoscaler said last.
                        enum:
                        - Accepted
                        - Provisioned
                        - Declined
                        - Expired
                        - Failed
                        type: string
                      fitting:
                        description: For how many there was room in the end.
                        type: integer
                      pods:
                        description: For how many pods room was asked.
                        type: integer
                    required:
                    - pods
                    - fitting
                    type: object
                  method:
                    description: How the autoscaler was asked.
                    enum:
                    - ProvisioningRequest
                    - Placeholders
                    type: string
                  newNodes:
                    description: How many of the nodes with that room came after the first order.
                    type: integer
                  number:
                    description: How many orders the gang has placed in this wait, with this one.
                    type: integer
                  pods:
                    description: For how many pods room was asked.
                    type: integer
                  since:
                    description: When the order was placed.
                    format: date-time
                    type: string
                  startingNodes:
                    description: Further new nodes that are not ready, have a startup taint, or have not published
                      their devices.
                    type: integer
                  state:
                    description: Ordered, Withdrawn, or Used from the gang's admission until its pods are bound.
                    enum:
                    - Ordered
                    - Withdrawn
                    - Used
                    type: string
                  unanswered:
                    description: Nothing has taken up the ProvisioningRequest in a minute.
                    type: boolean
                  until:
                    description: When it times out or, once it is withdrawn, when the next may be placed.
                    format: date-time
                    type: string
                required:
                - id
                - method
                - since
                - until
                - pods
                - firstSince
                type: object
              queue:
                description: 'The queue that the gang is in: spec.queue, or its namespace''s. An attempt keeps it
                  once admitted.'
                type: string
              queuePosition:
                description: The gang's place among the waiting gangs of its queue, from 1.
                type: integer
              quotaYield:
                description: Set from when the gang gives up its pods under a ResourceQuota until it is admitted.
                properties:
                  basis:
                    description: A hash of its spec, templates and queue. An edit of those outdates this record.
                    type: string
                  cause:
                    description: Why it could not.
                    type: string
                  count:
                    description: How often it has given up all its pods for another gang.
                    type: integer
                  needs:
                    additionalProperties:
                      type: string
                    description: What its minimum is charged, by QUOTA/RESOURCE.
                    type: object
                  neverStarts:
                    description: It could not have started even if every other pod had ended.
                    type: boolean
                  priority:
                    description: Its priority, which may have come from those pods.
                    type: integer
                  resumed:
                    description: Its workload has been resumed since.
                    type: boolean
                  shownByTemplates:
                    description: Its templates show that too, so they will show when it ceases.
                    type: boolean
                  since:
                    description: When the gang gave up its pods.
                    format: date-time
                    type: string
                required:
                - since
                type: object
              reason:
                description: Why the gang waits or was stopped, as one word.
                type: string
              recoverySeconds:
                description: The time from the last interruption to computing again.
                type: number
              refusingNodes:
                description: Nodes whose kubelet has refused a member, each with its backoff.
                items:
                  properties:
                    backoffs:
                      description: How many backoffs in a row the node has had.
                      type: integer
                    message:
                      description: What its kubelet said last.
                      type: string
                    node:
                      description: The node's name.
                      type: string
                    refusedAt:
                      description: When that pod came to the node.
                      format: date-time
                      type: string
                    retryAt:
                      description: No pod of the gang is placed there before this. Absent once the backoff has ended.
                      format: date-time
                      type: string
                  required:
                  - node
                  - message
                  - refusedAt
                  type: object
                type: array
              release:
                description: Set while the gang is Releasing.
                properties:
                  cause:
                    description: Why the attempt is stopped.
                    enum:
                    - PartialStart
                    - MemberLost
                    - MemberRefused
                    - Policy
                    - Preempted
                    - Reclaimed
                    - BackfillOverrun
                    - Reserved
                    - WindowClosed
                    - Stalled
                    - TimeLimit
                    - NodeFault
                    - NodeMaintenance
                    - Yielded
                    - Revised
                    - Suspended
                    - Requested
                    type: string
                  message:
                    description: The cause, as a sentence.
                    type: string
                  since:
                    description: When the stop was decided.
                    format: date-time
                    type: string
                  then:
                    description: The phase that follows once the pods are gone and the devices are free.
                    enum:
                    - Pending
                    - Admitted
                    - Running
                    - Releasing
                    - Succeeded
                    - Failed
                    - Cancelled
                    type: string
                required:
                - cause
                - message
                - since
                - then
                type: object
              reserved:
                description: Room that is kept from other gangs for this attempt's later stages.
                items:
                  properties:
                    count:
                      description: How many of them.
                      type: integer
                    node:
                      description: The node that is kept for them.
                      type: string
                    role:
                      description: The role whose pods do not exist yet.
                      type: string
                  required:
                  - role
                  - node
                  - count
                  type: object
                type: array
              retries:
                description: Retries spent, out of spec.maxRetries.
                type: integer
              retryAt:
                description: The next attempt does not start before this.
                format: date-time
                type: string
              runtimeSeconds:
                description: Time spent Running up to usage.countedAt, which maxRuntime limits. It starts anew if
                  the gang is run again after it has finished.
                type: number
              service:
                description: 'Set for a service, such as a Deployment: how its owner is changing it.'
                properties:
                  changingSince:
                    description: Set from an edit until the gang is whole and has no pod of an earlier revision.
                    format: date-time
                    type: string
                  minMember:
                    description: The minimum that was admitted. It is below spec.minMember while the pods of a scale-up
                      wait.
                    type: integer
                  revisedAt:
                    description: When that was.
                    format: date-time
                    type: string
                  revision:
                    description: A hash of the pod templates, as of the last edit that Tutti has acted on.
                    type: string
                  roles:
                    description: The same, for each role.
                    items:
                      properties:
                        minMember:
                          description: Pods of this role that must run.
                          maximum: 20000
                          minimum: 0
                          type: integer
                        name:
                          description: The pod label tutti.dev/role, or one of the workload's own roles. Letter
                            case is ignored.
                          maxLength: 63
                          pattern: ^[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$
                          type: string
                      required:
                      - name
                      - minMember
                      type: object
                    type: array
                  shape:
                    description: A hash of the workload's size, minimum and membership.
                    type: string
                type: object
              shortfall:
                description: Set while an admitted gang is below its minimum.
                properties:
                  checkpointedAt:
                    description: The last checkpoint before the shortfall, which outlives the pod that reported
                      it.
                    format: date-time
                    type: string
                  gpuSeconds:
                    description: GPU time held during the shortfall, up to usage.countedAt, that is not yet counted
                      as stranded.
                    type: number
                  gpusBefore:
                    description: GPUs that the gang held just before the shortfall.
                    type: number
                  lostGpuSeconds:
                    description: The work of members that were evicted in this shortfall, which is counted as lost
                      already.
                    type: number
                  missing:
                    description: Which members are missing, once it is stranded.
                    items:
                      properties:
                        count:
                          description: How many are stuck there.
                          type: integer
                        detail:
                          description: What Kubernetes says of the first.
                          type: string
                        pods:
                          description: The first few of them.
                          items:
                            type: string
                          type: array
                        stage:
                          description: 'Where they are stuck: Creation, Placement, ClaimAllocation, Binding, DevicePreparation,
                            ImagePull, ContainerStart, Readiness or Rendezvous.'
                          type: string
                      required:
                      - stage
                      - count
                      type: object
                    type: array
                  since:
                    description: When the gang was admitted, lost a member, or a later stage fell due.
                    format: date-time
                    type: string
                  stranded:
                    description: The shortfall has outlasted the grace period.
                    type: boolean
                required:
                - since
                type: object
              stall:
                description: Set while the gang is stalled.
                properties:
                  since:
                    description: 'When the silence began: at the last heartbeat that Tutti saw, or at the end of
                      an outage after it.'
                    format: date-time
                    type: string
                required:
                - since
                type: object
              stalledAt:
                description: When the gang was last found stalled.
                format: date-time
                type: string
              stopNotices:
                description: The notices of stops that are not for another gang, such as at maxRuntime.
                items:
                  properties:
                    cause:
                      description: Why the attempt is to be stopped.
                      enum:
                      - PartialStart
                      - MemberLost
                      - MemberRefused
                      - Policy
                      - Preempted
                      - Reclaimed
                      - BackfillOverrun
                      - Reserved
                      - WindowClosed
                      - Stalled
                      - TimeLimit
                      - NodeFault
                      - NodeMaintenance
                      - Yielded
                      - Revised
                      - Suspended
                      - Requested
                      type: string
                    cordoned:
                      description: All of them have been seen cordoned or tainted. If that ends, so has the drain.
                      type: boolean
                    drained:
                      description: 'For NodeMaintenance: the nodes from which somebody has asked to evict a member.'
                      items:
                        type: string
                      maxItems: 16
                      type: array
                    message:
                      description: The cause, as a sentence.
                      type: string
                    since:
                      description: When the notice was given.
                      format: date-time
                      type: string
                    stopAt:
                      description: The deadline.
                      format: date-time
                      type: string
                  required:
                  - cause
                  - message
                  - since
                  - stopAt
                  type: object
                type: array
              stopped:
                description: The owners that Tutti stops, and will resume.
                items:
                  properties:
                    apiVersion:
                      description: The owner's API version.
                      type: string
                    kind:
                      description: The owner's kind.
                      type: string
                    name:
                      description: The owner's name.
                      type: string
                    uid:
                      description: The owner's UID.
                      type: string
                  required:
                  - apiVersion
                  - kind
                  - name
                  - uid
                  type: object
                type: array
              strandedAt:
                description: When an attempt was last cancelled for running in part.
                format: date-time
                type: string
              strikes:
                description: The latest failures of members that may be their node's fault. Its NodeHealth adds
                  them up.
                items:
                  properties:
                    at:
                      description: When Tutti saw that.
                      format: date-time
                      type: string
                    cause:
                      description: How it failed.
                      type: string
                    counts:
                      description: False if the failure is as likely the job's own, so that it is not held against
                        the node.
                      type: boolean
                    node:
                      description: The node on which a member failed.
                      type: string
                  required:
                  - node
                  - at
                  - cause
                  type: object
                maxItems: 16
                type: array
              telemetry:
                description: What dcgm-exporter says of this attempt's GPUs, if the operator reads it.
                properties:
                  at:
                    description: When Prometheus was read. Values are means over the five minutes before, and over
                      the GPUs.
                    format: date-time
                    type: string
                  gpus:
                    description: The gang's GPUs whose utilization is known. Nothing is assumed of the others.
                    type: integer
                  idleGpus:
                    description: Those that stayed below 5 % utilization throughout.
                    type: integer
                  idlePods:
                    description: The first few of the members that hold them.
                    items:
                      type: string
                    maxItems: 16
                    type: array
                  memoryActive:
                    description: DCGM_FI_PROF_DRAM_ACTIVE, from 0 to 1.
                    type: number
                  powerWatts:
                    description: DCGM_FI_DEV_POWER_USAGE.
                    type: number
                  tensorActive:
                    description: DCGM_FI_PROF_PIPE_TENSOR_ACTIVE, from 0 to 1.
                    type: number
                  utilization:
                    description: DCGM_FI_DEV_GPU_UTIL, from 0 to 1.
                    type: number
                  xidErrors:
                    description: 'The last XID error of each GPU that has had one, as POD: CODE. It may be older
                      than the gang.'
                    items:
                      type: string
                    maxItems: 16
                    type: array
                required:
                - at
                - gpus
                type: object
              timeline:
                description: The stages that the latest attempts reached.
                items:
                  properties:
                    at:
                      description: When it was reached.
                      format: date-time
                      type: string
                    attempt:
                      description: The attempt that this belongs to.
                      type: integer
                    detail:
                      description: The cause, for a cancellation or an ending.
                      type: string
                    firstAt:
                      description: When the first member reached it.
                      format: date-time
                      type: string
                    slowest:
                      description: The member that reached it last.
                      type: string
                    stage:
                      description: The point that the gang's minimum reached.
                      enum:
                      - Submitted
                      - NodesOrdered
                      - OrderWithdrawn
                      - NodesArrived
                      - Admitted
                      - ClaimsAllocated
                      - Bound
                      - Started
                      - Rendezvous
                      - Computing
                      - Cancelled
                      - Released
                      - Finished
                      type: string
                  required:
                  - attempt
                  - stage
                  - at
                  type: object
                maxItems: 80
                type: array
              usage:
                description: GPU time, over all attempts.
                properties:
                  allocatedGpuSeconds:
                    description: All GPU time that the gang held.
                    type: number
                  awaitingGpuSeconds:
                    description: GPU time that was kept idle for the gang while it awaited more nodes.
                    type: number
                  countedAt:
                    description: The time up to which the other fields are counted.
                    format: date-time
                    type: string
                  gpus:
                    description: GPUs held since countedAt.
                    type: number
                  idleGpuSeconds:
                    description: GPU time in which telemetry showed the GPU idle. It may overlap the other kinds.
                    type: number
                  lostGpuSeconds:
                    description: GPU time worked since the last checkpoint, at each eviction, restart or failure.
                    type: number
                  stalledGpuSeconds:
                    description: GPU time held from the last heartbeat before each stall until that stall ended.
                    type: number
                  strandedGpuSeconds:
                    description: GPU time held below the minimum, in shortfalls that outlasted the grace period
                      or were cancelled.
                    type: number
                  waitedSeconds:
                    description: Time spent Pending before each admission.
                    type: number
                type: object
            type: object
        required:
        - spec
        type: object
        x-kubernetes-validations:
        - message: 'the name is a label value: at most 63 characters'
          rule: size(self.metadata.name) <= 63
        - message: an admitted gang cannot change its queue or stop being preemptible; suspend or cancel it first
          rule: '!has(oldSelf.status) || !has(oldSelf.status.phase) || !(oldSelf.status.phase in [''Admitted'',
            ''Running'']) || self.spec.queue == oldSelf.spec.queue && (self.spec.preemptible || !oldSelf.spec.preemptible)'
    selectableFields:
    - jsonPath: .status.phase
    - jsonPath: .spec.ttlSecondsAfterFinished
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: prioritygrants.tutti.dev
  labels:
    app.kubernetes.io/name: tutti
    app.kubernetes.io/version: 0.1.0
spec:
  group: tutti.dev
  names:
    categories:
    - tutti
    kind: PriorityGrant
    listKind: PriorityGrantList
    plural: prioritygrants
    singular: prioritygrant
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .spec.queue
      name: Queue
      type: string
    - jsonPath: .spec.namespace
      name: Namespace
      type: string
    - jsonPath: .spec.maxPriority
      name: Priority
      type: integer
    - jsonPath: .status.lapsesAt
      name: Lapses
      type: string
    - jsonPath: .status.grantedBy
      name: By
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .spec.gangs
      name: Gangs
      priority: 1
      type: string
    - jsonPath: .spec.gpuHours
      name: GPU-hours
      priority: 1
      type: number
    - jsonPath: .spec.reason
      name: Reason
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: An approved exception to a queue's maxPriority, until it expires or is spent.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: Whose ceiling is lifted, how far, for how long, and why. It cannot be edited.
            properties:
              expires:
                description: When the grant lapses.
                format: date-time
                type: string
              gangs:
                description: 'The names of the gangs. Default: all of the namespace''s.'
                items:
                  maxLength: 63
                  pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                  type: string
                maxItems: 256
                minItems: 1
                type: array
              gpuHours:
                description: 'It also lapses once the gangs have held this much while it lifted them. Default: no
                  limit.'
                maximum: 1000000000
                minimum: 0.001
                type: number
              maxPriority:
                description: Their ceiling while the grant is Active. They still need a PriorityClass that high.
                maximum: 2147483647
                minimum: -2147483648
                type: integer
              namespace:
                description: The namespace of the gangs.
                maxLength: 63
                pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                type: string
              queue:
                description: The Queue whose maxPriority is lifted, for its gangs and those of the queues below
                  it.
                maxLength: 253
                pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                type: string
              reason:
                description: Why it is granted. This goes into the gangs' history.
                maxLength: 512
                pattern: \S
                type: string
            required:
            - queue
            - namespace
            - maxPriority
            - expires
            - reason
            type: object
            x-kubernetes-validations:
            - message: a PriorityGrant cannot be edited; create another, and delete this one
              rule: self == oldSelf
          status:
            description: Whether the grant holds, and what has been used of it. Only the operator writes it.
            properties:
              countedAt:
                description: When gpus last changed.
                format: date-time
                type: string
              gpuHours:
                description: What the gangs have held while it lifted them, up to countedAt.
                type: number
              gpus:
                description: What the gangs that it lifts hold now.
                type: number
              grantedBy:
                description: The user who created it.
                type: string
              lapsesAt:
                description: When it lapsed, or will if gpus stays as it is.
                format: date-time
                type: string
              phase:
                description: Active, Expired or Spent; or Unapproved, if nobody is recorded as having granted it.
                enum:
                - Active
                - Expired
                - Spent
                - Unapproved
                type: string
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: queues.tutti.dev
  labels:
    app.kubernetes.io/name: tutti
    app.kubernetes.io/version: 0.1.0
spec:
  group: tutti.dev
  names:
    categories:
    - tutti
    kind: Queue
    listKind: QueueList
    plural: queues
    singular: queue
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.weight
      name: Weight
      type: integer
    - jsonPath: .spec.state
      name: State
      type: string
    - jsonPath: .status.pending
      name: Pending
      type: integer
    - jsonPath: .status.running
      name: Running
      type: integer
    - jsonPath: .status.use
      name: Use
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .spec.evictionMode
      name: Evictions
      priority: 1
      type: string
    - jsonPath: .spec.parent
      name: Parent
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: A team's share of the cluster.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: Who may use the queue, how much it gets, and how its gangs are evicted.
            properties:
              borrowingWindows:
                description: 'When it may hold more than its guarantee. Default: always.'
                items:
                  description: A time of the week in which the queue may hold more than its guarantee.
                  properties:
                    days:
                      description: 'The days on which it opens. Default: every day.'
                      items:
                        enum:
                        - Mon
                        - Tue
                        - Wed
                        - Thu
                        - Fri
                        - Sat
                        - Sun
                        type: string
                      maxItems: 7
                      minItems: 1
                      type: array
                    from:
                      default: 00:00
                      description: When it opens, such as "22:00".
                      maxLength: 5
                      pattern: ^(([01]?[0-9]|2[0-3]):[0-5][0-9]|24:00)$
                      type: string
                    timeZone:
                      default: UTC
                      description: Whose clocks these times follow.
                      maxLength: 64
                      pattern: ^[A-Za-z][-+A-Za-z0-9_]*(/[-+A-Za-z0-9_]+)*$
                      type: string
                      x-kubernetes-validations:
                      - message: timeZone must be a name such as UTC or Europe/Berlin
                        rule: self != 'Local' && timestamp('2000-01-01T00:00:00Z').getHours(self) >= 0
                    to:
                      default: '24:00'
                      description: When it closes. A time that is not after `from` is on the next day.
                      maxLength: 5
                      pattern: ^(([01]?[0-9]|2[0-3]):[0-5][0-9]|24:00)$
                      type: string
                  type: object
                maxItems: 32
                type: array
              budget:
                description: 'The GPU time that its gangs may spend in each period. Default: no limit.'
                properties:
                  gpuHours:
                    description: Once so much is spent, new gangs wait for the next period. Those that run go on.
                    maximum: 1000000000000
                    minimum: 0
                    type: number
                  period:
                    default: Month
                    description: A calendar Day, a Week from Monday, or a calendar Month.
                    enum:
                    - Day
                    - Week
                    - Month
                    type: string
                  timeZone:
                    default: UTC
                    description: Where a period begins at midnight.
                    maxLength: 64
                    pattern: ^[A-Za-z][-+A-Za-z0-9_]*(/[-+A-Za-z0-9_]+)*$
                    type: string
                    x-kubernetes-validations:
                    - message: timeZone must be a name such as UTC or Europe/Berlin
                      rule: self != 'Local' && timestamp('2000-01-01T00:00:00Z').getHours(self) >= 0
                required:
                - gpuHours
                type: object
              evictionMode:
                default: Automatic
                description: 'How evictions of its gangs proceed: Automatic, after Approval, as a DryRun that only
                  reports them, or not at all while Paused.'
                enum:
                - Automatic
                - Approval
                - DryRun
                - Paused
                type: string
              flavors:
                description: Guarantees and limits on the nodes of one kind, within the queue's own.
                items:
                  description: Quota on the nodes of one kind, such as those of one GPU model.
                  properties:
                    guaranteed:
                      additionalProperties:
                        anyOf:
                        - type: integer
                        - type: string
                        maxLength: 64
                        minimum: 0
                        pattern: ^\+?([0-9]{1,24}(\.[0-9]{0,12})?|\.[0-9]{1,12})([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,2})?$
                        x-kubernetes-int-or-string: true
                      description: What the queue gets back on these nodes on demand.
                      maxProperties: 64
                      type: object
                    limit:
                      additionalProperties:
                        anyOf:
                        - type: integer
                        - type: string
                        maxLength: 64
                        minimum: 0
                        pattern: ^\+?([0-9]{1,24}(\.[0-9]{0,12})?|\.[0-9]{1,12})([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,2})?$
                        x-kubernetes-int-or-string: true
                      description: The most that the queue may hold on these nodes.
                      maxProperties: 64
                      type: object
                    name:
                      description: Its name in the Queue's status.
                      maxLength: 63
                      pattern: ^[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$
                      type: string
                    nodeSelector:
                      additionalProperties:
                        maxLength: 63
                        type: string
                      description: Labels of its nodes. No node may match two flavors of one queue.
                      maxProperties: 8
                      minProperties: 1
                      type: object
                  required:
                  - name
                  - nodeSelector
                  type: object
                  x-kubernetes-validations:
                  - message: guaranteed is more than limit for a resource; lower the first or raise the second
                    rule: '!has(self.guaranteed) || !has(self.limit) || self.guaranteed.all(r, !(r in self.limit)
                      || !quantity(string(self.guaranteed[r])).isGreaterThan(quantity(string(self.limit[r]))))'
                maxItems: 16
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
                x-kubernetes-validations:
                - message: two flavors have the same nodeSelector; a node may belong to only one
                  rule: self.all(a, self.exists_one(b, a.nodeSelector == b.nodeSelector))
              guaranteed:
                additionalProperties:
                  anyOf:
                  - type: integer
                  - type: string
                  maxLength: 64
                  minimum: 0
                  pattern: ^\+?([0-9]{1,24}(\.[0-9]{0,12})?|\.[0-9]{1,12})([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,2})?$
                  x-kubernetes-int-or-string: true
                description: What the queue gets back on demand; others may borrow it meanwhile. A DRA class is
                  named <class>.deviceclass.resource.k8s.io/devices.
                maxProperties: 64
                type: object
              limit:
                additionalProperties:
                  anyOf:
                  - type: integer
                  - type: string
                  maxLength: 64
                  minimum: 0
                  pattern: ^\+?([0-9]{1,24}(\.[0-9]{0,12})?|\.[0-9]{1,12})([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,2})?$
                  x-kubernetes-int-or-string: true
                description: The most that its gangs may hold together.
                maxProperties: 64
                type: object
              maxPriority:
                description: 'A gang of higher priority counts as having this one. Default: no ceiling.'
                maximum: 2147483647
                minimum: -2147483648
                type: integer
              maxRuntime:
                description: 'The default and the ceiling for its gangs'' maxRuntime. Default: no limit.'
                maxLength: 64
                pattern: ^(?:0|(?:(?:[0-9]{1,12}(?:\.[0-9]{0,12})?|\.[0-9]{1,12})(?:ns|us|µs|μs|ms|s|m|h)){1,6})$
                type: string
              minRuntime:
                description: 'An attempt is not evicted for another gang before it has run this long. Default: its
                  parent''s.'
                maxLength: 64
                pattern: ^(?:0|(?:(?:[0-9]{1,12}(?:\.[0-9]{0,12})?|\.[0-9]{1,12})(?:ns|us|µs|μs|ms|s|m|h)){1,6})$
                type: string
              namespaceSelector:
                description: 'The namespaces that may submit gangs. {} is all of them. Default: none.'
                properties:
                  matchExpressions:
                    description: Requirements that its labels must all meet.
                    items:
                      properties:
                        key:
                          description: The label.
                          maxLength: 317
                          pattern: ^([a-z0-9]([-a-z0-9.]*[a-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$
                          type: string
                        operator:
                          description: How the label is compared with the values.
                          enum:
                          - In
                          - NotIn
                          - Exists
                          - DoesNotExist
                          type: string
                        values:
                          description: For In and NotIn.
                          items:
                            maxLength: 63
                            type: string
                          maxItems: 4096
                          type: array
                      required:
                      - key
                      - operator
                      type: object
                      x-kubernetes-validations:
                      - message: In and NotIn need values; Exists and DoesNotExist take none
                        rule: (self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)
                    maxItems: 64
                    type: array
                  matchLabels:
                    additionalProperties:
                      maxLength: 63
                      type: string
                    description: Labels that the namespace must have.
                    maxProperties: 64
                    type: object
                type: object
              nodeSelector:
                additionalProperties:
                  maxLength: 63
                  type: string
                description: 'Labels of the nodes that the queue draws on. Default: all nodes.'
                maxProperties: 64
                type: object
              noticeSeconds:
                default: 60
                description: The warning that its gangs get before eviction. It ends early once all members have
                  checkpointed.
                maximum: 604800
                minimum: 0
                type: integer
              parent:
                description: The Queue that this one is a part of. Guarantees, limits, weights, budgets and borrowing
                  windows hold at each level.
                maxLength: 253
                pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                type: string
              pauseAfterFailedCheckpoints:
                description: 'Evictions of its gangs pause after this many in a row whose checkpoint failed, until
                  one of them stores a checkpoint or this spec is edited. Default: they never pause.'
                maximum: 1000
                minimum: 1
                type: integer
              provisioning:
                description: 'How nodes are asked for when one of its gangs lacks room. Default: none are.'
                properties:
                  className:
                    description: 'The ProvisioningRequest''s class. Default: best-effort-atomic-scale-up.autoscaling.x-k8s.io.'
                    maxLength: 253
                    pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                    type: string
                  method:
                    description: ProvisioningRequest, for Cluster Autoscaler and GKE, or Placeholders, for any autoscaler.
                    enum:
                    - ProvisioningRequest
                    - Placeholders
                    type: string
                  parameters:
                    additionalProperties:
                      maxLength: 255
                      type: string
                    description: The ProvisioningRequest's parameters.
                    maxProperties: 100
                    type: object
                  timeout:
                    default: 30m
                    description: An order that has not let its gang start in this time is withdrawn, and repeated
                      after a backoff.
                    maxLength: 64
                    pattern: ^(?:0|(?:(?:[0-9]{1,12}(?:\.[0-9]{0,12})?|\.[0-9]{1,12})(?:ns|us|µs|μs|ms|s|m|h)){1,6})$
                    type: string
                required:
                - method
                type: object
                x-kubernetes-validations:
                - message: className and parameters are for the method ProvisioningRequest
                  rule: self.method == 'ProvisioningRequest' || !has(self.className) && !has(self.parameters)
                - message: timeout must be at least 1s
                  rule: '!has(self.timeout) || duration(self.timeout) >= duration(''1s'')'
              reclaimable:
                default: true
                description: Whether its gangs may be evicted for another queue's sake. If false, it cannot borrow.
                type: boolean
              state:
                default: Open
                description: Closed admits no new gang; those that run go on.
                enum:
                - Open
                - Closed
                type: string
              weight:
                default: 1
                description: The queue's share of what is not guaranteed, relative to the other queues of its parent.
                maximum: 1000000
                minimum: 1
                type: integer
            type: object
            x-kubernetes-validations:
            - message: guaranteed is more than limit for a resource; lower the first or raise the second
              rule: '!has(self.guaranteed) || !has(self.limit) || self.guaranteed.all(r, !(r in self.limit) || !quantity(string(self.guaranteed[r])).isGreaterThan(quantity(string(self.limit[r]))))'
          status:
            description: What the gangs of the queue and its descendants hold and wait for. Only the operator writes
              it.
            properties:
              borrowed:
                additionalProperties:
                  type: string
                description: What they hold beyond the guarantee, for each guaranteed resource.
                type: object
              conditions:
                description: GuaranteeMet is False while the guarantees on the queue's nodes add up to more than
                  they have. ResourcesKnown appears, as False, while the queue names a resource that matches nothing.
                  Valid appears, as False, while the queue does not fit in the tree or its flavors overlap. WithinBudget
                  is there if it has a budget, and CanProvision if it has provisioning.
                items:
                  properties:
                    lastTransitionTime:
                      description: When the status last changed.
                      format: date-time
                      type: string
                    message:
                      description: The cause, as a sentence.
                      type: string
                    observedGeneration:
                      description: The generation of the spec that this is about.
                      type: integer
                    reason:
                      description: The cause, as one word.
                      type: string
                    status:
                      description: True or False.
                      type: string
                    type:
                      description: What the condition is about.
                      type: string
                  required:
                  - type
                  - status
                  - reason
                  - lastTransitionTime
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              failedCheckpoints:
                description: Kept if spec.pauseAfterFailedCheckpoints is set. Once it has reached that, the condition
                  EvictionsAllowed is False.
                properties:
                  count:
                    description: The latest evictions in a row whose checkpoint failed.
                    type: integer
                  countedAt:
                    description: Evictions up to this time are counted.
                    format: date-time
                    type: string
                required:
                - countedAt
                type: object
              flavors:
                description: What they hold on each flavor's nodes.
                items:
                  properties:
                    borrowed:
                      additionalProperties:
                        type: string
                      description: What it holds there beyond the flavor's guarantee.
                      type: object
                    name:
                      description: The flavor.
                      type: string
                    used:
                      additionalProperties:
                        type: string
                      description: What the queue holds on its nodes, of the resources that it names.
                      type: object
                  required:
                  - name
                  type: object
                type: array
              gpuTime:
                description: Kept if the queue has a budget, or if past use counts in the fair share.
                properties:
                  countedAt:
                    description: The time up to which the other fields are counted.
                    format: date-time
                    type: string
                  gpus:
                    description: The GPUs held since then.
                    type: number
                  recentGpus:
                    description: The mean of the GPUs held, in which the past fades by the operator's usage half-life.
                    type: number
                  spentGpuHours:
                    description: What counts against the budget.
                    type: number
                  spentSince:
                    description: 'Since when `spentGpuHours` is counted: the start of the budget''s period, once
                      history has been read.'
                    format: date-time
                    type: string
                required:
                - countedAt
                type: object
              observedGeneration:
                description: The generation of the spec that this is about.
                type: integer
              pending:
                description: Gangs that wait to be admitted.
                type: integer
              running:
                description: Gangs that are admitted or running.
                type: integer
              use:
                description: In brief, what its gangs hold, out of the limit or else the guarantee.
                type: string
              used:
                additionalProperties:
                  type: string
                description: What its gangs hold.
                type: object
            type: object
        required:
        - spec
        type: object
        x-kubernetes-validations:
        - message: a queue cannot be its own parent
          rule: '!(has(self.spec.parent) && self.spec.parent == self.metadata.name)'
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: reservations.tutti.dev
  labels:
    app.kubernetes.io/name: tutti
    app.kubernetes.io/version: 0.1.0
spec:
  group: tutti.dev
  names:
    categories:
    - tutti
    kind: Reservation
    listKind: ReservationList
    plural: reservations
    singular: reservation
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .spec.start
      name: Start
      type: string
    - jsonPath: .spec.end
      name: End
      type: string
    - jsonPath: .spec.queues
      name: Queues
      type: string
    - jsonPath: .status.nodes
      name: Nodes
      type: integer
    - jsonPath: .status.obstacleCount
      name: Obstacles
      type: integer
    - jsonPath: .status.conditions[?(@.type=="Valid")].status
      name: Valid
      type: string
    - jsonPath: .spec.reason
      name: Reason
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Nodes that are kept for some queues, or for maintenance, during a set time.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: Which nodes are reserved, when, and for whom.
            properties:
              end:
                description: When they are open to all again.
                format: date-time
                type: string
              nodeSelector:
                additionalProperties:
                  maxLength: 63
                  type: string
                description: Labels of the nodes. {} is all of them.
                maxProperties: 64
                type: object
              queues:
                description: The queues that may use the nodes in that time, each with its descendants. Without
                  any, the nodes are reserved for maintenance.
                items:
                  maxLength: 253
                  pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                  type: string
                maxItems: 64
                type: array
              reason:
                description: Why, in a few words. The owners of the gangs that it holds back or evicts see this.
                maxLength: 256
                type: string
              start:
                description: From when the nodes are reserved.
                format: date-time
                type: string
            required:
            - nodeSelector
            - start
            - end
            type: object
            x-kubernetes-validations:
            - message: end must be after start
              rule: self.end > self.start
            - message: start must not be before 1970
              rule: self.start >= timestamp('1970-01-01T00:00:00Z')
          status:
            description: What is in the way. Only the operator writes it.
            properties:
              conditions:
                description: Valid is False while a queue does not exist or the selector matches no node. Clear
                  is False while there are obstacles.
                items:
                  properties:
                    lastTransitionTime:
                      description: When the status last changed.
                      format: date-time
                      type: string
                    message:
                      description: The cause, as a sentence.
                      type: string
                    observedGeneration:
                      description: The generation of the spec that this is about.
                      type: integer
                    reason:
                      description: The cause, as one word.
                      type: string
                    status:
                      description: True or False.
                      type: string
                    type:
                      description: What the condition is about.
                      type: string
                  required:
                  - type
                  - status
                  - reason
                  - lastTransitionTime
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              nodes:
                description: How many nodes the selector matches.
                type: integer
              observedGeneration:
                description: The generation of the spec that this is about.
                type: integer
              obstacleCount:
                description: How many gangs and ordinary pods will still be on the nodes at the start, or are there
                  after it.
                type: integer
              obstacles:
                description: The first of them, gangs before pods.
                items:
                  properties:
                    kind:
                      description: PodGroup or Pod.
                      type: string
                    message:
                      description: The same, as a sentence.
                      type: string
                    name:
                      description: Its name.
                      type: string
                    namespace:
                      description: Its namespace.
                      type: string
                    node:
                      description: One of the reserved nodes that it is on.
                      type: string
                    reason:
                      description: 'Why it will not be gone: NotPreemptible, QueueForbids, AwaitsApproval, DisruptionBudget,
                        InvalidReservation, LeavesLate or OrdinaryPod.'
                      type: string
                  required:
                  - kind
                  - namespace
                  - name
                  - node
                  - reason
                  - message
                  type: object
                maxItems: 32
                type: array
              phase:
                description: Upcoming, Active or Ended.
                enum:
                - Upcoming
                - Active
                - Ended
                type: string
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
