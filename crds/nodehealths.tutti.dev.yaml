# Generated from operator/tutti/model by `make generate`. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: nodehealths.tutti.dev
spec:
  group: tutti.dev
  scope: Cluster
  names:
    kind: NodeHealth
    listKind: NodeHealthList
    plural: nodehealths
    singular: nodehealth
    categories: []
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources: {}
    additionalPrinterColumns:
    - name: State
      type: string
      jsonPath: .status.state
    - name: Message
      type: string
      jsonPath: .status.message
    schema:
      openAPIV3Schema:
        description: What Tutti holds against the node of this name.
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
            properties:
              clear:
                maxLength: 64
                type: string
                description: Each new value makes Tutti forget the node's strikes. `tutti nodes clear` sets it.
            type: object
          status:
            description: Only the operator writes it.
            properties:
              state:
                enum:
                - Healthy
                - Suspect
                - Faulty
                - Maintenance
                type: string
                description: A Suspect node is used last. One that is Faulty or in Maintenance is not used.
              message:
                description: Why, as a sentence.
                type: string
              faults:
                description: The conditions, labels and devices that report a fault now.
                items:
                  type: string
                maxItems: 16
                type: array
              down:
                description: The node stopped being ready without having been cordoned, and is not back.
                type: boolean
              maintenanceAt:
                format: date-time
                type: string
                description: The time that is announced for maintenance. 1970 if the announcement gives none.
              unreadableMaintenance:
                type: string
                description: A label or taint that announces maintenance at a time that cannot be read. It stops
                  no gang.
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
                      type: string
                      description: The namespace and name of the gang that failed here. Absent for a fault that
                        has been repaired.
                    gangUid:
                      type: string
                      description: That gang's UID.
                  required:
                  - at
                  - cause
                  type: object
                maxItems: 16
                type: array
              clearedAt:
                format: date-time
                type: string
                description: Strikes from before this do not count.
              handledClear:
                type: string
                description: The last spec.clear that was carried out.
            type: object
