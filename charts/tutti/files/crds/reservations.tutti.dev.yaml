# Generated from operator/tutti/model by `make generate`. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: reservations.tutti.dev
spec:
  group: tutti.dev
  scope: Cluster
  names:
    kind: Reservation
    listKind: ReservationList
    plural: reservations
    singular: reservation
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
    - name: Start
      type: string
      jsonPath: .spec.start
    - name: End
      type: string
      jsonPath: .spec.end
    - name: Queues
      type: string
      jsonPath: .spec.queues
    - name: Nodes
      type: integer
      jsonPath: .status.nodes
    - name: Obstacles
      type: integer
      jsonPath: .status.obstacleCount
    - name: Valid
      type: string
      jsonPath: .status.conditions[?(@.type=="Valid")].status
    - name: Reason
      type: string
      jsonPath: .spec.reason
      priority: 1
    schema:
      openAPIV3Schema:
        description: Nodes that are kept for some queues, or for maintenance, during a set time.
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
            description: Which nodes are reserved, when, and for whom.
            properties:
              nodeSelector:
                additionalProperties:
                  maxLength: 63
                  type: string
                description: Labels of the nodes. {} is all of them.
                maxProperties: 64
                type: object
              start:
                description: From when the nodes are reserved.
                format: date-time
                type: string
              end:
                description: When they are open to all again.
                format: date-time
                type: string
              queues:
                items:
                  maxLength: 253
                  pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                  type: string
                maxItems: 64
                type: array
                description: The queues that may use the nodes in that time, each with its descendants. Without
                  any, the nodes are reserved for maintenance.
              reason:
                maxLength: 256
                type: string
                description: Why, in a few words. The owners of the gangs that it holds back or evicts see this.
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
              phase:
                enum:
                - Upcoming
                - Active
                - Ended
                type: string
                description: Upcoming, Active or Ended.
              nodes:
                description: How many nodes the selector matches.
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
                    namespace:
                      description: Its namespace.
                      type: string
                    name:
                      description: Its name.
                      type: string
                    node:
                      description: One of the reserved nodes that it is on.
                      type: string
                    reason:
                      description: 'Why it will not be gone: NotPreemptible, QueueForbids, AwaitsApproval, DisruptionBudget,
                        InvalidReservation, LeavesLate or OrdinaryPod.'
                      type: string
                    message:
                      description: The same, as a sentence.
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
              conditions:
                description: Valid is False while a queue does not exist or the selector matches no node. Clear
                  is False while there are obstacles.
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
