"""Orders: what Tutti asks an autoscaler for on behalf of a waiting gang.

- `api` has the Queue's `spec.provisioning` and the PodGroup's `status.provisioning`.
- `orders` has the values that pass between the planner and the runtime: an order's pods, the autoscaler's
  answer, and which methods the cluster supports.
- `pod_templates` describes an order's pods to an autoscaler, and `manifests` wraps that description in
  a ProvisioningRequest or placeholder pods.

`policy.scheduling.provisioning` decides on orders, and `runtime.provisioning` places them.
"""
