"""A StatefulSet."""

from dataclasses import replace

from tutti.cluster.workloads.adapter import Part, ScalingAdapter, is_observed, outdated_replicas
from tutti.cluster.workloads.paths import dig
from tutti.model.raw import Json, Resource
from tutti.model.workload import Rollout, Strategy


class StatefulSet(ScalingAdapter):
    resource = Resource("apps/v1", "StatefulSet", "statefulsets")
    slug = "statefulset"
    index_label = "apps.kubernetes.io/pod-index"
    # In order, it does not scale down past a pod while an earlier one is unhealthy.
    stop_removes_pods = False

    def parts(self, raw: Json) -> list[Part]:
        part = self.part(raw, ("spec", "template"), self.replicas(raw))
        part = replace(part, first_index=dig(raw, "spec", "ordinals", "start", default=0))
        if dig(raw, "spec", "podManagementPolicy") == "Parallel":
            return [part]
        return [replace(part, upfront=1, one_by_one=True)]

    def rollout(self, raw: Json) -> Rollout:
        update, outdated = dig(raw, "spec", "updateStrategy", default={}), outdated_replicas(raw)
        partition = dig(update, "rollingUpdate", "partition", default=0)
        rolls = update.get("type") != "OnDelete" and outdated > partition
        return Rollout(
            revision=self.revision(raw, partition),
            strategy=Strategy.POD_BY_POD if rolls else Strategy.ON_DELETE,
            observed=is_observed(raw),
            outdated=outdated > 0,
            label=dig(raw, "status", "updateRevision", default=""),
            keeps_pending_pods=True,
        )

    def obstacle(self, raw: Json) -> str:
        policy = "persistentVolumeClaimRetentionPolicy"
        if dig(raw, "spec", policy, "whenScaled") == "Delete" and dig(raw, "spec", "volumeClaimTemplates"):
            return f"scaling it to zero would delete its volumes; set spec.{policy}.whenScaled to Retain"
        return ""


ADAPTER = StatefulSet()
