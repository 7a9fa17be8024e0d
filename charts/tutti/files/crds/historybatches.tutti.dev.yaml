# Generated from operator/tutti/model by `make generate`. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: historybatches.tutti.dev
spec:
  group: tutti.dev
  scope: Cluster
  names:
    kind: HistoryBatch
    listKind: HistoryBatchList
    plural: historybatches
    singular: historybatch
    categories: []
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources: {}
    additionalPrinterColumns:
    - name: Since
      type: string
      jsonPath: .metadata.annotations.tutti\.dev/since
    - name: Until
      type: string
      jsonPath: .metadata.annotations.tutti\.dev/until
    - name: Bytes
      type: string
      jsonPath: .metadata.annotations.tutti\.dev/bytes
    schema:
      openAPIV3Schema:
        description: Records of history. Only the operator writes them.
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
              format:
                default: 1
                description: The version of the packing and of the records.
                type: integer
              usage:
                default: ''
                description: 'Usage records: JSON, compressed with xz, in base64.'
                type: string
              decisions:
                default: ''
                description: Decision records, likewise.
                type: string
            type: object
