# Generated from operator/tutti/model by `make generate`. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: queues.tutti.dev
spec:
  group: tutti.dev
  scope: Cluster
  names:
    kind: Queue
    listKind: QueueList
    plural: queues
    singular: queue
    categories:
    - tutti
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Weight
      type: integer
      jsonPath: .spec.weight
    - name: State
      type: string
      jsonPath: .spec.state
    - name: Pending
      type: integer
      jsonPath: .status.pending
    - name: Running
      type: integer
      jsonPath: .status.running
    - name: Use
      type: string
      jsonPath: .status.use
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    - name: Evictions
      type: string
      jsonPath: .spec.evictionMode
      priority: 1
    - name: Parent
      type: string
      jsonPath: .spec.parent
      priority: 1
    schema:
      openAPIV3Schema:
        description: A team's share of the cluster.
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
            description: Who may use the queue, how much it gets, and how its gangs are evicted.
            properties:
              parent:
                maxLength: 253
                pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                type: string
                description: The Queue that this one is a part of. Guarantees, limits, weights, budgets and borrowing
                  windows hold at each level.
              namespaceSelector:
                properties:
                  matchLabels:
                    additionalProperties:
                      maxLength: 63
                      type: string
                    maxProperties: 64
                    type: object
                    description: Labels that the namespace must have.
                  matchExpressions:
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
                          items:
                            maxLength: 63
                            type: string
                          maxItems: 4096
                          type: array
                          description: For In and NotIn.
                      required:
                      - key
                      - operator
                      type: object
                      x-kubernetes-validations:
                      - message: In and NotIn need values; Exists and DoesNotExist take none
                        rule: (self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)
                    maxItems: 64
                    type: array
                    description: Requirements that its labels must all meet.
                type: object
                description: 'The namespaces that may submit gangs. {} is all of them. Default: none.'
              nodeSelector:
                additionalProperties:
                  maxLength: 63
                  type: string
                maxProperties: 64
                type: object
                description: 'Labels of the nodes that the queue draws on. Default: all nodes.'
              guaranteed:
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
                description: What the queue gets back on demand; others may borrow it meanwhile. A DRA class is
                  named <class>.deviceclass.resource.k8s.io/devices.
              limit:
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
                description: The most that its gangs may hold together.
              flavors:
                items:
                  description: Quota on the nodes of one kind, such as those of one GPU model.
                  properties:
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
                    guaranteed:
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
                      description: What the queue gets back on these nodes on demand.
                    limit:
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
                      description: The most that the queue may hold on these nodes.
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
                description: Guarantees and limits on the nodes of one kind, within the queue's own.
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
                x-kubernetes-validations:
                - message: two flavors have the same nodeSelector; a node may belong to only one
                  rule: self.all(a, self.exists_one(b, a.nodeSelector == b.nodeSelector))
              budget:
                description: 'The GPU time that its gangs may spend in each period. Default: no limit.'
                properties:
                  gpuHours:
                    description: Once so much is spent, new gangs wait for the next period. Those that run go on.
                    maximum: 1000000000000.0
                    minimum: 0
                    type: number
                  period:
                    enum:
                    - Day
                    - Week
                    - Month
                    type: string
                    default: Month
                    description: A calendar Day, a Week from Monday, or a calendar Month.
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
              borrowingWindows:
                items:
                  description: A time of the week in which the queue may hold more than its guarantee.
                  properties:
                    days:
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
                      description: 'The days on which it opens. Default: every day.'
                    from:
                      default: 00:00
                      description: When it opens, such as "22:00".
                      maxLength: 5
                      pattern: ^(([01]?[0-9]|2[0-3]):[0-5][0-9]|24:00)$
                      type: string
                    to:
                      default: '24:00'
                      description: When it closes. A time that is not after `from` is on the next day.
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
                  type: object
                maxItems: 32
                type: array
                description: 'When it may hold more than its guarantee. Default: always.'
              weight:
                default: 1
                description: The queue's share of what is not guaranteed, relative to the other queues of its parent.
                maximum: 1000000
                minimum: 1
                type: integer
              reclaimable:
                default: true
                description: Whether its gangs may be evicted for another queue's sake. If false, it cannot borrow.
                type: boolean
              noticeSeconds:
                default: 60
                description: The warning that its gangs get before eviction. It ends early once all members have
                  checkpointed.
                maximum: 604800
                minimum: 0
                type: integer
              minRuntime:
                maxLength: 64
                pattern: ^(?:0|(?:(?:[0-9]{1,12}(?:\.[0-9]{0,12})?|\.[0-9]{1,12})(?:ns|us|µs|μs|ms|s|m|h)){1,6})$
                type: string
                description: 'An attempt is not evicted for another gang before it has run this long. Default: its
                  parent''s.'
              maxRuntime:
                maxLength: 64
                pattern: ^(?:0|(?:(?:[0-9]{1,12}(?:\.[0-9]{0,12})?|\.[0-9]{1,12})(?:ns|us|µs|μs|ms|s|m|h)){1,6})$
                type: string
                description: 'The default and the ceiling for its gangs'' maxRuntime. Default: no limit.'
              maxPriority:
                maximum: 2147483647
                minimum: -2147483648
                type: integer
                description: 'A gang of higher priority counts as having this one. Default: no ceiling.'
              evictionMode:
                enum:
                - Automatic
                - Approval
                - DryRun
                - Paused
                type: string
                default: Automatic
                description: 'How evictions of its gangs proceed: Automatic, after Approval, as a DryRun that only
                  reports them, or not at all while Paused.'
              pauseAfterFailedCheckpoints:
                maximum: 1000
                minimum: 1
                type: integer
                description: 'Evictions of its gangs pause after this many in a row whose checkpoint failed, until
                  one of them stores a checkpoint or this spec is edited. Default: they never pause.'
              provisioning:
                properties:
                  method:
                    enum:
                    - ProvisioningRequest
                    - Placeholders
                    type: string
                    description: ProvisioningRequest, for Cluster Autoscaler and GKE, or Placeholders, for any autoscaler.
                  className:
                    maxLength: 253
                    pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                    type: string
                    description: 'The ProvisioningRequest''s class. Default: best-effort-atomic-scale-up.autoscaling.x-k8s.io.'
                  parameters:
                    additionalProperties:
                      maxLength: 255
                      type: string
                    maxProperties: 100
                    type: object
                    description: The ProvisioningRequest's parameters.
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
                description: 'How nodes are asked for when one of its gangs lacks room. Default: none are.'
              state:
                enum:
                - Open
                - Closed
                type: string
                default: Open
                description: Closed admits no new gang; those that run go on.
            type: object
            x-kubernetes-validations:
            - message: guaranteed is more than limit for a resource; lower the first or raise the second
              rule: '!has(self.guaranteed) || !has(self.limit) || self.guaranteed.all(r, !(r in self.limit) || !quantity(string(self.guaranteed[r])).isGreaterThan(quantity(string(self.limit[r]))))'
          status:
            description: What the gangs of the queue and its descendants hold and wait for. Only the operator writes
              it.
            properties:
              pending:
                description: Gangs that wait to be admitted.
                type: integer
              running:
                description: Gangs that are admitted or running.
                type: integer
              used:
                additionalProperties:
                  type: string
                description: What its gangs hold.
                type: object
              borrowed:
                additionalProperties:
                  type: string
                description: What they hold beyond the guarantee, for each guaranteed resource.
                type: object
              use:
                description: In brief, what its gangs hold, out of the limit or else the guarantee.
                type: string
              flavors:
                items:
                  properties:
                    name:
                      description: The flavor.
                      type: string
                    used:
                      additionalProperties:
                        type: string
                      description: What the queue holds on its nodes, of the resources that it names.
                      type: object
                    borrowed:
                      additionalProperties:
                        type: string
                      description: What it holds there beyond the flavor's guarantee.
                      type: object
                  required:
                  - name
                  type: object
                type: array
                description: What they hold on each flavor's nodes.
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
                  spentSince:
                    format: date-time
                    type: string
                    description: 'Since when `spentGpuHours` is counted: the start of the budget''s period, once
                      history has been read.'
                  spentGpuHours:
                    description: What counts against the budget.
                    type: number
                  recentGpus:
                    description: The mean of the GPUs held, in which the past fades by the operator's usage half-life.
                    type: number
                required:
                - countedAt
                type: object
              failedCheckpoints:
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
                description: Kept if spec.pauseAfterFailedCheckpoints is set. Once it has reached that, the condition
                  EvictionsAllowed is False.
              conditions:
                description: GuaranteeMet is False while the guarantees on the queue's nodes add up to more than
                  they have. ResourcesKnown appears, as False, while the queue names a resource that matches nothing.
                  Valid appears, as False, while the queue does not fit in the tree or its flavors overlap. WithinBudget
                  is there if it has a budget, and CanProvision if it has provisioning.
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
              observedGeneration:
                description: The generation of the spec that this is about.
                type: integer
            type: object
        x-kubernetes-validations:
        - rule: '!(has(self.spec.parent) && self.spec.parent == self.metadata.name)'
          message: a queue cannot be its own parent
