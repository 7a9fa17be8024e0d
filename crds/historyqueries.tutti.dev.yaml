# Generated from operator/tutti/model by `make generate`. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: historyqueries.tutti.dev
spec:
  group: tutti.dev
  scope: Namespaced
  names:
    kind: HistoryQuery
    listKind: HistoryQueryList
    plural: historyqueries
    singular: historyquery
    categories: []
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    schema:
      openAPIV3Schema:
        description: A request for a namespace's history, which `tutti report` and `tutti history` make.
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
              subject:
                enum:
                - Usage
                - Decisions
                type: string
                description: Usage or Decisions.
              since:
                format: date-time
                type: string
                description: The start of the period.
              until:
                format: date-time
                type: string
                description: The end of the period.
              namespace:
                maxLength: 253
                type: string
                description: 'Only in kube-system: the namespace to ask about, or else all. Any other query is about
                  its own.'
              queue:
                maxLength: 253
                type: string
                description: Only this queue.
              gang:
                maxLength: 253
                type: string
                description: Only gangs of this name.
              summary:
                default: false
                description: All but the largest gangs may be rolled up.
                type: boolean
            required:
            - subject
            type: object
          status:
            properties:
              page:
                description: Which page of the answer this is, from 1. Each replaces the one before.
                type: integer
              pages:
                description: How many pages the answer has. After the last, the query is deleted.
                type: integer
              records:
                description: This page's records, packed as in a HistoryBatch.
                type: string
              gaps:
                description: What could not be read.
                items:
                  type: string
                type: array
            type: object
