# Generated from operator/tutti/model by `make generate`. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: prioritygrants.tutti.dev
spec:
  group: tutti.dev
  scope: Cluster
  names:
    kind: PriorityGrant
    listKind: PriorityGrantList
    plural: prioritygrants
    singular: prioritygrant
    categories:
    - tutti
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
    - name: Queue
      type: string
      jsonPath: .spec.queue
    - name: Namespace
      type: string
      jsonPath: .spec.namespace
    - name: Priority
      type: integer
      jsonPath: .spec.maxPriority
    - name: Lapses
      type: string
      jsonPath: .status.lapsesAt
    - name: By
      type: string
      jsonPath: .status.grantedBy
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    - name: Gangs
      type: string
      jsonPath: .spec.gangs
      priority: 1
    - name: GPU-hours
      type: number
      jsonPath: .spec.gpuHours
      priority: 1
    - name: Reason
      type: string
      jsonPath: .spec.reason
      priority: 1
    schema:
      openAPIV3Schema:
        description: An approved exception to a queue's maxPriority, until it expires or is spent.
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
            description: Whose ceiling is lifted, how far, for how long, and why. It cannot be edited.
            properties:
              queue:
                description: The Queue whose maxPriority is lifted, for its gangs and those of the queues below
                  it.
                maxLength: 253
                pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                type: string
              namespace:
                description: The namespace of the gangs.
                maxLength: 63
                pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                type: string
              gangs:
                items:
                  maxLength: 63
                  pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                  type: string
                maxItems: 256
                minItems: 1
                type: array
                description: 'The names of the gangs. Default: all of the namespace''s.'
              maxPriority:
                description: Their ceiling while the grant is Active. They still need a PriorityClass that high.
                maximum: 2147483647
                minimum: -2147483648
                type: integer
              expires:
                description: When the grant lapses.
                format: date-time
                type: string
              gpuHours:
                maximum: 1000000000.0
                minimum: 0.001
                type: number
                description: 'It also lapses once the gangs have held this much while it lifted them. Default: no
                  limit.'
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
              phase:
                enum:
                - Active
                - Expired
                - Spent
                - Unapproved
                type: string
                description: Active, Expired or Spent; or Unapproved, if nobody is recorded as having granted it.
              grantedBy:
                type: string
                description: The user who created it.
              gpuHours:
                description: What the gangs have held while it lifted them, up to countedAt.
                type: number
              countedAt:
                format: date-time
                type: string
                description: When gpus last changed.
              gpus:
                description: What the gangs that it lifts hold now.
                type: number
              lapsesAt:
                format: date-time
                type: string
                description: When it lapsed, or will if gpus stays as it is.
            type: object
