# Generated from operator/tutti/model by `make generate`. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: podgroups.tutti.dev
spec:
  group: tutti.dev
  scope: Namespaced
  names:
    kind: PodGroup
    listKind: PodGroupList
    plural: podgroups
    singular: podgroup
    categories:
    - tutti
    shortNames:
    - gang
    - gangs
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Phase
      type: string
      jsonPath: .status.phase
    - name: Running
      type: integer
      jsonPath: .status.members.running
    - name: Min
      type: integer
      jsonPath: .spec.minMember
    - name: Queue
      type: string
      jsonPath: .status.queue
    - name: Attempt
      type: integer
      jsonPath: .status.attempt
    - name: Reason
      type: string
      jsonPath: .status.reason
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    - name: Message
      type: string
      jsonPath: .status.message
      priority: 1
    - name: Estimated Start
      type: string
      jsonPath: .status.estimatedStart
      priority: 1
    schema:
      openAPIV3Schema:
        description: A set of pods that start together or not at all.
        type: object
        required:
        - spec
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
              minMember:
                description: Pods that must run together. More may join as room appears.
                maximum: 20000
                minimum: 1
                type: integer
              roles:
                items:
                  properties:
                    name:
                      description: The pod label tutti.dev/role, or one of the workload's own roles. Letter case
                        is ignored.
                      maxLength: 63
                      pattern: ^[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$
                      type: string
                    minMember:
                      description: Pods of this role that must run.
                      maximum: 20000
                      minimum: 0
                      type: integer
                  required:
                  - name
                  - minMember
                  type: object
                maxItems: 64
                type: array
                description: A minimum for each role, which holds as well as minMember.
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              minResources:
                additionalProperties:
                  anyOf:
                  - type: integer
                  - type: string
                  maxLength: 64
                  minimum: 0
                  pattern: ^\+?([0-9]{1,24}(\.[0-9]{0,12})?|\.[0-9]{1,12})([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,2})?$
                  x-kubernetes-int-or-string: true
                maxProperties: 64
                type: object
                description: The gang is not admitted until its queue can grant at least this.
              queue:
                default: default
                description: The Queue that the gang draws on. In a namespace with the label tutti.dev/queue, default
                  stands for the queue that the label names.
                maxLength: 253
                pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                type: string
              priorityClassName:
                maxLength: 253
                pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                type: string
                description: 'Orders the gang in its queue. Default: the priority of its pods.'
              gracePeriod:
                default: 10m
                description: 'How long the gang may stay below its minimum: from admission, from when a later stage
                  is due, or from losing a member.'
                maxLength: 64
                pattern: ^(?:0|(?:(?:[0-9]{1,12}(?:\.[0-9]{0,12})?|\.[0-9]{1,12})(?:ns|us|µs|μs|ms|s|m|h)){1,6})$
                type: string
              membership:
                enum:
                - Running
                - Ready
                - Reported
                type: string
                default: Running
                description: 'What makes a pod a member: it is Running, it is Ready, or it has Reported its rendezvous.
                  A pod that succeeded stays one.'
              onPartialStart:
                enum:
                - Retry
                - Cancel
                - Alert
                type: string
                default: Retry
                description: 'What is done when the grace period ends: Retry or Cancel the whole job, or only Alert.'
              stallTimeout:
                default: 30m
                description: An attempt that has sent a heartbeat, and then none from any member for this long,
                  is stalled. 0 means never.
                maxLength: 64
                pattern: ^(?:0|(?:(?:[0-9]{1,12}(?:\.[0-9]{0,12})?|\.[0-9]{1,12})(?:ns|us|µs|μs|ms|s|m|h)){1,6})$
                type: string
              onStall:
                enum:
                - Alert
                - Retry
                - Cancel
                type: string
                default: Alert
                description: 'What is done about a stall: only Alert, or Retry or Cancel the whole job.'
              maxRuntime:
                maxLength: 64
                pattern: ^(?:0|(?:(?:[0-9]{1,12}(?:\.[0-9]{0,12})?|\.[0-9]{1,12})(?:ns|us|µs|μs|ms|s|m|h)){1,6})$
                type: string
                description: 'The time that the gang may be Running, over all attempts. It gets its queue''s notice
                  before the end, and is then Cancelled. Default, and at most: its queue''s.'
              maxRetries:
                default: 3
                description: Attempts after the first. Preemption spends none.
                maximum: 1000
                minimum: 0
                type: integer
              backoff:
                default: 30s
                description: The wait before the first retry. It doubles each time, with jitter, up to 10m.
                maxLength: 64
                pattern: ^(?:0|(?:(?:[0-9]{1,12}(?:\.[0-9]{0,12})?|\.[0-9]{1,12})(?:ns|us|µs|μs|ms|s|m|h)){1,6})$
                type: string
              policies:
                items:
                  properties:
                    event:
                      enum:
                      - PodFailed
                      - PodEvicted
                      - RoleCompleted
                      type: string
                      description: What happens to a member.
                    role:
                      maxLength: 63
                      pattern: ^[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$
                      type: string
                      description: 'Only members of this role count. Default: every role.'
                    exitCodes:
                      items:
                        maximum: 255
                        minimum: 1
                        type: integer
                      maxItems: 255
                      type: array
                      description: 'Only these exit codes count, for PodFailed. Default: any failure.'
                    action:
                      enum:
                      - Restart
                      - Cancel
                      - Complete
                      type: string
                      description: What is then done to the whole job. Restart spends a retry.
                  required:
                  - event
                  - action
                  type: object
                  x-kubernetes-validations:
                  - message: exitCodes go only with the event PodFailed
                    rule: '!has(self.exitCodes) || self.event == ''PodFailed'''
                maxItems: 32
                type: array
                description: What a member's failure, eviction or completion does to the whole job. The first match
                  applies.
              ttlSecondsAfterFinished:
                maximum: 2147483647
                minimum: 0
                type: integer
                description: 'Deletes the PodGroup this long after it finishes. Default: it is kept.'
              topology:
                properties:
                  required:
                    maxLength: 317
                    pattern: ^([a-z0-9]([-a-z0-9.]*[a-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$
                    type: string
                    description: A node label; all members run on nodes that share one value of it.
                  preferred:
                    maxLength: 2560
                    pattern: ^([a-z0-9]([-a-z0-9.]*[a-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?( *,
                      *([a-z0-9]([-a-z0-9.]*[a-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?){0,7}$
                    type: string
                    description: Up to 8 node labels with commas, the narrowest first; members share one value of
                      the first where they fit, or else of the next.
                  segment:
                    properties:
                      label:
                        description: A node label; the pods of each segment run on nodes that share one value of
                          it.
                        maxLength: 317
                        pattern: ^([a-z0-9]([-a-z0-9.]*[a-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$
                        type: string
                      size:
                        description: Pods in a segment.
                        maximum: 20000
                        minimum: 1
                        type: integer
                      roles:
                        items:
                          maxLength: 63
                          pattern: ^[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$
                          type: string
                        maxItems: 64
                        minItems: 1
                        type: array
                        description: 'The roles that are divided into segments. Default: those that ask for GPUs
                          or have claims.'
                    required:
                    - label
                    - size
                    type: object
                    description: Divides the ranks into runs of equal size, each of which starts whole and within
                      one domain.
                type: object
                description: Keeps the members close together.
              deviceModels:
                enum:
                - PreferSame
                - Same
                - Any
                type: string
                default: PreferSame
                description: 'Whether the pods of a role get GPUs of one model: PreferSame where that fits, always
                  the Same, or Any.'
              preemptible:
                default: false
                description: The job can recover from eviction. Only such gangs are evicted, and only they borrow
                  capacity.
                type: boolean
              maxWait:
                maxLength: 64
                pattern: ^(?:0|(?:(?:[0-9]{1,12}(?:\.[0-9]{0,12})?|\.[0-9]{1,12})(?:ns|us|µs|μs|ms|s|m|h)){1,6})$
                type: string
                description: Waiting longer than this raises an alert.
              costCenter:
                maxLength: 253
                type: string
                description: Carried into audit records and reports.
              expectedDuration:
                maxLength: 64
                pattern: ^(?:0|(?:(?:[0-9]{1,12}(?:\.[0-9]{0,12})?|\.[0-9]{1,12})(?:ns|us|µs|μs|ms|s|m|h)){1,6})$
                type: string
                description: How long the job runs. Lets it backfill, and tells others when its devices come free.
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
              phase:
                enum:
                - Pending
                - Admitted
                - Running
                - Releasing
                - Succeeded
                - Failed
                - Cancelled
                type: string
                description: Pending, Admitted, Running, Releasing, Succeeded, Failed or Cancelled.
              reason:
                type: string
                description: Why the gang waits or was stopped, as one word.
              message:
                type: string
                description: The same, as a sentence.
              conditions:
                description: Admitted, Whole and Stranded; and Stalled, once the gang has been.
                items:
                  properties:
                    type:
                      description: What the condition is about.
                      type: string
                    status:
                      description: True or False.
                      type: string
                    reason:
                      description: The cause, as one word.
                      type: string
                    message:
                      description: The cause, as a sentence.
                      type: string
                    lastTransitionTime:
                      description: When the status last changed.
                      format: date-time
                      type: string
                    observedGeneration:
                      type: integer
                      description: The generation of the spec that this is about.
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
              members:
                properties:
                  minimum:
                    description: Members that the gang needs now.
                    type: integer
                  created:
                    description: Pods that exist and have not failed.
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
                description: Counts of the gang's pods.
              service:
                properties:
                  revision:
                    description: A hash of the pod templates, as of the last edit that Tutti has acted on.
                    type: string
                  revisedAt:
                    format: date-time
                    type: string
                    description: When that was.
                  shape:
                    description: A hash of the workload's size, minimum and membership.
                    type: string
                  changingSince:
                    format: date-time
                    type: string
                    description: Set from an edit until the gang is whole and has no pod of an earlier revision.
                  minMember:
                    type: integer
                    description: The minimum that was admitted. It is below spec.minMember while the pods of a scale-up
                      wait.
                  roles:
                    items:
                      properties:
                        name:
                          description: The pod label tutti.dev/role, or one of the workload's own roles. Letter
                            case is ignored.
                          maxLength: 63
                          pattern: ^[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$
                          type: string
                        minMember:
                          description: Pods of this role that must run.
                          maximum: 20000
                          minimum: 0
                          type: integer
                      required:
                      - name
                      - minMember
                      type: object
                    type: array
                    description: The same, for each role.
                type: object
                description: 'Set for a service, such as a Deployment: how its owner is changing it.'
              completions:
                properties:
                  count:
                    description: Pods of the gang's Jobs that have succeeded, in any attempt. Counting stops at
                      the minimum.
                    type: integer
                  pods:
                    description: The ends of the UIDs of those that still exist.
                    items:
                      type: string
                    type: array
                  jobs:
                    description: The ends of the Jobs' UIDs. The count is void once another Job's pods wait for
                      the gang to start.
                    items:
                      type: string
                    type: array
                type: object
                description: 'Set for a written or adopted PodGroup: the pods that its Jobs will not run again.'
              attempt:
                description: The current attempt, from 1.
                type: integer
              firstAttemptOfRun:
                description: Rises when new pods reuse a finished PodGroup. Pods that succeeded before it are not
                  members.
                type: integer
              retries:
                description: Retries spent, out of spec.maxRetries.
                type: integer
              placements:
                description: The placements that are committed and may still have gated pods.
                items:
                  type: string
                type: array
              abandonedPlacements:
                description: Placements that were found held but not committed, as after a crash, and were undone.
                type: integer
              reserved:
                description: Room that is kept from other gangs for this attempt's later stages.
                items:
                  properties:
                    role:
                      description: The role whose pods do not exist yet.
                      type: string
                    node:
                      description: The node that is kept for them.
                      type: string
                    count:
                      description: How many of them.
                      type: integer
                  required:
                  - role
                  - node
                  - count
                  type: object
                type: array
              injected:
                description: What webhooks added to the pods of later stages in an earlier attempt. The next plans
                  with it.
                items:
                  properties:
                    role:
                      description: The role whose pods had more than their template.
                      type: string
                    requests:
                      additionalProperties:
                        type: string
                      description: The further requests of each pod.
                      type: object
                    nodeSelector:
                      additionalProperties:
                        type: string
                      description: The further labels that each pod asked of its node.
                      type: object
                  required:
                  - role
                  type: object
                type: array
              quotaYield:
                properties:
                  since:
                    description: When the gang gave up its pods.
                    format: date-time
                    type: string
                  count:
                    description: How often it has given up all its pods for another gang.
                    type: integer
                  needs:
                    additionalProperties:
                      type: string
                    description: What its minimum is charged, by QUOTA/RESOURCE.
                    type: object
                  priority:
                    description: Its priority, which may have come from those pods.
                    type: integer
                  basis:
                    description: A hash of its spec, templates and queue. An edit of those outdates this record.
                    type: string
                  neverStarts:
                    description: It could not have started even if every other pod had ended.
                    type: boolean
                  shownByTemplates:
                    description: Its templates show that too, so they will show when it ceases.
                    type: boolean
                  cause:
                    type: string
                    description: Why it could not.
                  resumed:
                    description: Its workload has been resumed since.
                    type: boolean
                required:
                - since
                type: object
                description: Set from when the gang gives up its pods under a ResourceQuota until it is admitted.
              queue:
                type: string
                description: 'The queue that the gang is in: spec.queue, or its namespace''s. An attempt keeps it
                  once admitted.'
              priorityGrant:
                properties:
                  name:
                    description: The PriorityGrant's name.
                    type: string
                  uid:
                    description: Its UID.
                    type: string
                  grantedBy:
                    description: The user who created it.
                    type: string
                  priority:
                    description: The priority that it lets the gang have.
                    type: integer
                required:
                - name
                - uid
                - grantedBy
                - priority
                type: object
                description: The PriorityGrant that lifts the gang above its queue's maxPriority.
              queuePosition:
                type: integer
                description: The gang's place among the waiting gangs of its queue, from 1.
              estimatedStart:
                format: date-time
                type: string
                description: By when the waiting gang should start, if gangs run as long as they say and no others
                  arrive. Absent where that would be a guess.
              blockedBy:
                description: Gangs of the same namespace that hold what this one needs.
                items:
                  type: string
                type: array
              shortfall:
                properties:
                  since:
                    description: When the gang was admitted, lost a member, or a later stage fell due.
                    format: date-time
                    type: string
                  stranded:
                    description: The shortfall has outlasted the grace period.
                    type: boolean
                  missing:
                    description: Which members are missing, once it is stranded.
                    items:
                      properties:
                        stage:
                          description: 'Where they are stuck: Creation, Placement, ClaimAllocation, Binding, DevicePreparation,
                            ImagePull, ContainerStart, Readiness or Rendezvous.'
                          type: string
                        count:
                          description: How many are stuck there.
                          type: integer
                        pods:
                          description: The first few of them.
                          items:
                            type: string
                          type: array
                        detail:
                          type: string
                          description: What Kubernetes says of the first.
                      required:
                      - stage
                      - count
                      type: object
                    type: array
                  gpusBefore:
                    description: GPUs that the gang held just before the shortfall.
                    type: number
                  checkpointedAt:
                    format: date-time
                    type: string
                    description: The last checkpoint before the shortfall, which outlives the pod that reported
                      it.
                  gpuSeconds:
                    description: GPU time held during the shortfall, up to usage.countedAt, that is not yet counted
                      as stranded.
                    type: number
                  lostGpuSeconds:
                    description: The work of members that were evicted in this shortfall, which is counted as lost
                      already.
                    type: number
                required:
                - since
                type: object
                description: Set while an admitted gang is below its minimum.
              release:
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
                    enum:
                    - Pending
                    - Admitted
                    - Running
                    - Releasing
                    - Succeeded
                    - Failed
                    - Cancelled
                    type: string
                    description: The phase that follows once the pods are gone and the devices are free.
                required:
                - cause
                - message
                - since
                - then
                type: object
                description: Set while the gang is Releasing.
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
              retryAt:
                format: date-time
                type: string
                description: The next attempt does not start before this.
              avoidNodes:
                description: Nodes on which members failed. Later attempts use them only if there is no other choice.
                items:
                  type: string
                type: array
              strikes:
                description: The latest failures of members that may be their node's fault. Its NodeHealth adds
                  them up.
                items:
                  properties:
                    node:
                      description: The node on which a member failed.
                      type: string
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
                  required:
                  - node
                  - at
                  - cause
                  type: object
                maxItems: 16
                type: array
              evictedMembers:
                description: The latest members that kube-scheduler preempted, or that anything else but Tutti evicted.
                items:
                  properties:
                    attempt:
                      description: The attempt that the member belonged to.
                      type: integer
                    pod:
                      description: Its name.
                      type: string
                    uid:
                      description: Its UID.
                      type: string
                    node:
                      description: The node that it was on.
                      type: string
                    at:
                      description: When it was evicted.
                      format: date-time
                      type: string
                    seenAt:
                      description: When Tutti saw that.
                      format: date-time
                      type: string
                    reason:
                      description: The reason of its DisruptionTarget condition, such as PreemptionByScheduler.
                      type: string
                    message:
                      description: That condition's message.
                      type: string
                    preemptor:
                      type: string
                      description: The namespace and name of the pod for which it was preempted. Empty if no Event
                        names one.
                    lostGpuSeconds:
                      description: The GPU time that this member worked since the last checkpoint.
                      type: number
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
              refusingNodes:
                description: Nodes whose kubelet has refused a member, each with its backoff.
                items:
                  properties:
                    node:
                      description: The node's name.
                      type: string
                    message:
                      description: What its kubelet said last.
                      type: string
                    refusedAt:
                      description: When that pod came to the node.
                      format: date-time
                      type: string
                    backoffs:
                      description: How many backoffs in a row the node has had.
                      type: integer
                    retryAt:
                      format: date-time
                      type: string
                      description: No pod of the gang is placed there before this. Absent once the backoff has ended.
                  required:
                  - node
                  - message
                  - refusedAt
                  type: object
                type: array
              notice:
                properties:
                  id:
                    description: Names this eviction, for its approval.
                    type: string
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
                  forGang:
                    description: The namespace and name of the gang that gets the room. Empty if the room is wanted
                      at a set time.
                    type: string
                  forUid:
                    description: That gang's UID.
                    type: string
                  since:
                    description: When the eviction was proposed.
                    format: date-time
                    type: string
                  evictAt:
                    format: date-time
                    type: string
                    description: The deadline. Absent while the eviction awaits approval, or is only a dry run.
                  notifiedAt:
                    format: date-time
                    type: string
                    description: When the notice begins. Checkpoints after this end it early, unless it is for a
                      set time.
                  pods:
                    items:
                      type: string
                    type: array
                    description: The surplus pods of an elastic gang that must go. Absent if the whole gang must.
                  rule:
                    description: The rule that allows it.
                    type: string
                  queueGeneration:
                    description: The generation of the victim's Queue that the rule was read from.
                    type: integer
                required:
                - id
                - cause
                - forGang
                - forUid
                - since
                type: object
                description: Set while the gang is to be evicted.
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
                    drained:
                      description: 'For NodeMaintenance: the nodes from which somebody has asked to evict a member.'
                      items:
                        type: string
                      maxItems: 16
                      type: array
                    cordoned:
                      description: All of them have been seen cordoned or tainted. If that ends, so has the drain.
                      type: boolean
                  required:
                  - cause
                  - message
                  - since
                  - stopAt
                  type: object
                type: array
              evictionCheckpoint:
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
                description: How the save before its last eviction went. Absent if the gang reports no checkpoints.
              stall:
                properties:
                  since:
                    description: 'When the silence began: at the last heartbeat that Tutti saw, or at the end of
                      an outage after it.'
                    format: date-time
                    type: string
                required:
                - since
                type: object
                description: Set while the gang is stalled.
              telemetry:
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
                  utilization:
                    type: number
                    description: DCGM_FI_DEV_GPU_UTIL, from 0 to 1.
                  tensorActive:
                    type: number
                    description: DCGM_FI_PROF_PIPE_TENSOR_ACTIVE, from 0 to 1.
                  memoryActive:
                    type: number
                    description: DCGM_FI_PROF_DRAM_ACTIVE, from 0 to 1.
                  powerWatts:
                    type: number
                    description: DCGM_FI_DEV_POWER_USAGE.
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
                description: What dcgm-exporter says of this attempt's GPUs, if the operator reads it.
              backfill:
                properties:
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
                  overrun:
                    description: This gang has not ended, and keeps the gang that it passed waiting.
                    type: boolean
                required:
                - passed
                - passedUid
                - until
                type: object
                description: Set if the gang passed another on the promise of its expected duration.
              hold:
                properties:
                  cause:
                    enum:
                    - Preemption
                    - Protection
                    type: string
                    description: Preemption if the room is being freed for the gang, and Protection if it comes
                      free by itself.
                  since:
                    description: When the hold began.
                    format: date-time
                    type: string
                  until:
                    description: When it lapses for a minute, if the gang has not started by then.
                    format: date-time
                    type: string
                  nodes:
                    description: The first few of the nodes. Empty while the hold has lapsed.
                    items:
                      type: string
                    type: array
                required:
                - cause
                - since
                - until
                type: object
                description: Set while room is held for the gang's waiting pods, against pods of their priority
                  or less.
              preemption:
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
                description: Set while pods outside any gang are preempted for this one, or that awaits approval.
              gaveWay:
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
                description: Set once the gang has given way to a pending pod, until its waiting pods are placed.
              provisioning:
                properties:
                  id:
                    description: The label tutti.dev/order of the objects that stand for the order.
                    type: string
                  state:
                    enum:
                    - Ordered
                    - Withdrawn
                    - Used
                    type: string
                    description: Ordered, Withdrawn, or Used from the gang's admission until its pods are bound.
                  number:
                    description: How many orders the gang has placed in this wait, with this one.
                    type: integer
                  failures:
                    description: How many of them failed or timed out.
                    type: integer
                  lastFailure:
                    properties:
                      pods:
                        description: For how many pods room was asked.
                        type: integer
                      fitting:
                        description: For how many there was room in the end.
                        type: integer
                      answer:
                        enum:
                        - Accepted
                        - Provisioned
                        - Declined
                        - Expired
                        - Failed
                        type: string
                        description: What the autoscaler said last.
                    required:
                    - pods
                    - fitting
                    type: object
                    description: The latest order that failed or timed out.
                  method:
                    enum:
                    - ProvisioningRequest
                    - Placeholders
                    type: string
                    description: How the autoscaler was asked.
                  className:
                    type: string
                    description: The ProvisioningRequest's class.
                  since:
                    description: When the order was placed.
                    format: date-time
                    type: string
                  until:
                    description: When it times out or, once it is withdrawn, when the next may be placed.
                    format: date-time
                    type: string
                  pods:
                    description: For how many pods room was asked.
                    type: integer
                  asked:
                    description: What they need in all.
                    type: string
                  basis:
                    description: A hash of those pods and the queue's settings. The order is replaced when that
                      changes.
                    type: string
                  domain:
                    type: string
                    description: The value of the required topology's label that was asked for. Absent if the autoscaler
                      chooses.
                  failedDomains:
                    description: The values that earlier orders asked for in vain.
                    items:
                      type: string
                    maxItems: 16
                    type: array
                  fitting:
                    description: For how many of the pods there is room so far.
                    type: integer
                  idleGpus:
                    description: The GPUs in that room, while it is kept for the gang.
                    type: number
                  newNodes:
                    description: How many of the nodes with that room came after the first order.
                    type: integer
                  startingNodes:
                    description: Further new nodes that are not ready, have a startup taint, or have not published
                      their devices.
                    type: integer
                  firstSince:
                    description: When the first order of this wait was placed.
                    format: date-time
                    type: string
                  answer:
                    properties:
                      kind:
                        enum:
                        - Accepted
                        - Provisioned
                        - Declined
                        - Expired
                        - Failed
                        type: string
                        description: Accepted; Provisioned, if nodes are on their way; Declined for now; Expired,
                          if they are no longer booked; or Failed for good.
                      message:
                        description: The same, in the words of the autoscaler, or of the API server if that refused
                          the order.
                        type: string
                    required:
                    - kind
                    type: object
                    description: What the autoscaler said last.
                  unanswered:
                    description: Nothing has taken up the ProvisioningRequest in a minute.
                    type: boolean
                  cause:
                    type: string
                    description: Why the order was withdrawn.
                required:
                - id
                - method
                - since
                - until
                - pods
                - firstSince
                type: object
                description: The latest order for nodes, until the pods that it is for are bound.
              admittedAt:
                format: date-time
                type: string
                description: When the current attempt was admitted.
              finishedAt:
                format: date-time
                type: string
                description: When the gang became Succeeded, Failed or Cancelled.
              strandedAt:
                format: date-time
                type: string
                description: When an attempt was last cancelled for running in part.
              stalledAt:
                format: date-time
                type: string
                description: When the gang was last found stalled.
              runtimeSeconds:
                description: Time spent Running up to usage.countedAt, which maxRuntime limits. It starts anew if
                  the gang is run again after it has finished.
                type: number
              interruptedAt:
                format: date-time
                type: string
                description: When a running gang was interrupted, until it computes again.
              recoverySeconds:
                type: number
                description: The time from the last interruption to computing again.
              handledRequest:
                type: string
                description: The last `tutti cancel` or `tutti retry` that was carried out.
              handledEviction:
                type: string
                description: The last notice that was carried out.
              usage:
                properties:
                  gpus:
                    description: GPUs held since countedAt.
                    type: number
                  countedAt:
                    format: date-time
                    type: string
                    description: The time up to which the other fields are counted.
                  allocatedGpuSeconds:
                    description: All GPU time that the gang held.
                    type: number
                  strandedGpuSeconds:
                    description: GPU time held below the minimum, in shortfalls that outlasted the grace period
                      or were cancelled.
                    type: number
                  lostGpuSeconds:
                    description: GPU time worked since the last checkpoint, at each eviction, restart or failure.
                    type: number
                  stalledGpuSeconds:
                    description: GPU time held from the last heartbeat before each stall until that stall ended.
                    type: number
                  awaitingGpuSeconds:
                    description: GPU time that was kept idle for the gang while it awaited more nodes.
                    type: number
                  idleGpuSeconds:
                    description: GPU time in which telemetry showed the GPU idle. It may overlap the other kinds.
                    type: number
                  waitedSeconds:
                    description: Time spent Pending before each admission.
                    type: number
                type: object
                description: GPU time, over all attempts.
              timeline:
                description: The stages that the latest attempts reached.
                items:
                  properties:
                    attempt:
                      description: The attempt that this belongs to.
                      type: integer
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
                    at:
                      description: When it was reached.
                      format: date-time
                      type: string
                    firstAt:
                      format: date-time
                      type: string
                      description: When the first member reached it.
                    slowest:
                      type: string
                      description: The member that reached it last.
                    detail:
                      type: string
                      description: The cause, for a cancellation or an ending.
                  required:
                  - attempt
                  - stage
                  - at
                  type: object
                maxItems: 80
                type: array
              history:
                properties:
                  submitter:
                    type: string
                    description: The user who created the workload or the PodGroup.
                  intervals:
                    description: The latest times in which the gang ran at one size.
                    items:
                      properties:
                        number:
                          description: Its place among all of the gang's intervals.
                          type: integer
                        attempt:
                          description: The attempt that it belongs to.
                          type: integer
                        queuedAt:
                          description: When the interval before it ended, or else when the gang was created.
                          format: date-time
                          type: string
                        since:
                          description: When the attempt was admitted, or went on at another size.
                          format: date-time
                          type: string
                        until:
                          format: date-time
                          type: string
                          description: When the gang last held a GPU. Absent while it does.
                        resizedAt:
                          format: date-time
                          type: string
                          description: When its number of GPUs changed. If that lasts, a new interval begins.
                        queue:
                          description: The queue that the attempt was admitted in.
                          type: string
                        costCenter:
                          type: string
                          description: The cost center that the attempt was admitted with.
                        gpuModels:
                          additionalProperties:
                            type: number
                          description: The GPUs that it holds, by model.
                          type: object
                        before:
                          additionalProperties:
                            type: number
                          description: The gang's GPU-seconds before this interval, by kind.
                          type: object
                      required:
                      - number
                      - attempt
                      - queuedAt
                      - since
                      - queue
                      type: object
                    maxItems: 16
                    type: array
                  decisions:
                    description: The latest decisions.
                    items:
                      properties:
                        number:
                          description: Its place among all of the gang's decisions.
                          type: integer
                        attempt:
                          description: The attempt that it belongs to.
                          type: integer
                        at:
                          description: When it was made.
                          format: date-time
                          type: string
                        action:
                          description: Such as Submitted, Admitted, Approved, Noticed, Evicted, Stopped, Recovered
                            or Ended.
                          type: string
                        cause:
                          type: string
                          description: Why, as one word. For Ended, the phase.
                        message:
                          type: string
                          description: The same, as a sentence.
                        by:
                          type: string
                          description: The user who submitted the gang, granted it a priority, or approved its eviction.
                        forGang:
                          type: string
                          description: The namespace and name of the gang that gets the room.
                        rule:
                          type: string
                          description: The rule that allows it.
                        lostGpuSeconds:
                          type: number
                          description: The work that it lost.
                        recoverySeconds:
                          type: number
                          description: For Recovered, the time from the interruption to computing again.
                      type: object
                    maxItems: 32
                    type: array
                type: object
                description: What `tutti report` and `tutti history` keep after the PodGroup has gone.
            type: object
        x-kubernetes-validations:
        - rule: size(self.metadata.name) <= 63
          message: 'the name is a label value: at most 63 characters'
        - rule: '!has(oldSelf.status) || !has(oldSelf.status.phase) || !(oldSelf.status.phase in [''Admitted'',
            ''Running'']) || self.spec.queue == oldSelf.spec.queue && (self.spec.preemptible || !oldSelf.spec.preemptible)'
          message: an admitted gang cannot change its queue or stop being preemptible; suspend or cancel it first
    selectableFields:
    - jsonPath: .status.phase
    - jsonPath: .spec.ttlSecondsAfterFinished
