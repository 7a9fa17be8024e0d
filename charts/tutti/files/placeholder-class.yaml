# Generated from operator/tutti/model/provisioning by `make generate`. Do not edit.
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: tutti-placeholder
value: -5
preemptionPolicy: Never
description: For the pods with which Tutti asks for nodes. They never displace another pod.
