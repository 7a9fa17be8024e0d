"""A Volcano Job, as one PodGroup over an Indexed Job for each task. Its pods keep their host names."""

import copy
import re
from collections import Counter

from tutti.cli.volcano import api
from tutti.cli.volcano.dependencies import wait_for_dependencies
from tutti.cli.volcano.failures import failure_fields, restarts
from tutti.cli.volcano.groups import annotated_settings, pod_group, role_minimums
from tutti.cli.volcano.plugins import INDEX_FIELD, Plugins, Replicas
from tutti.cli.volcano.policies import convert_policies
from tutti.cli.volcano.source import TASK_SPEC, Source, without_empty
from tutti.cli.volcano.templates import (
    add,
    add_volume,
    containers,
    leave_volcano,
    mappings,
    section,
    tidy,
    unpin,
)
from tutti.cli.volcano.topology import Tiers, convert_topology, of_tasks
from tutti.cli.volcano.variables import check_variables
from tutti.model import names
from tutti.model.raw import Json
from tutti.model.schema import MAX_MEMBERS

JOB_NAME, JOB_NAMESPACE, TASK_INDEX, QUEUE_NAME = (
    "volcano.sh/job-name",
    "volcano.sh/job-namespace",
    "volcano.sh/task-index",
    "volcano.sh/queue-name",
)
POD_LABELS = (JOB_NAME, JOB_NAMESPACE, TASK_SPEC, TASK_INDEX, QUEUE_NAME)
"""What Volcano puts on a job's pods, and other objects may select by."""

_INSTEAD_OF_LABEL = {
    JOB_NAMESPACE: "give the namespace with -n",
    TASK_INDEX: "select by batch.kubernetes.io/job-completion-index",
}

MAX_SINGLE_JOBS = 2000
MAX_RETRIES = 1000
# The operator must see the pods succeed before their Job takes them away.
SHORTEST_JOB_TTL = 60
_OWN_FIELD = re.compile(r"metadata\.(?:labels|annotations)\['(volcano\.sh/[^']*)'\]")


def labels_in(text: str) -> dict[str, bool]:
    """Those of Volcano's pod labels that some JSON mentions, and whether it may select by them."""
    return {label: f'"{label}"' in text for label in POD_LABELS if label in text}


def convert_job(source: Source, labels_in_use: dict[str, bool], tiers: Tiers) -> list[Json]:
    return _Conversion(source, labels_in_use, tiers).objects()


class _Conversion:
    def __init__(self, source: Source, labels_in_use: dict[str, bool], tiers: Tiers) -> None:
        self.source, self.labels_in_use = source, labels_in_use
        self.job = source.spec(api.JobSpec)
        self.labels = {names.POD_GROUP: source.name}
        self._check_tasks()
        if self.job.max_retry > MAX_RETRIES:
            source.remark(
                f"maxRetry {self.job.max_retry} becomes {MAX_RETRIES}, the most that a gang can have"
            )
            self.job.max_retry = MAX_RETRIES
        self.plugins = Plugins(source, self.job)
        self.lifecycle = convert_policies(source, self.job)
        self.topology = convert_topology(source, tiers, self.job.network_topology, of_tasks(self.job))

    def objects(self) -> list[Json]:
        tasks = [task for task in self.job.tasks if task.replicas]
        preemptable = [leave_volcano(self.source, task.template) for task in tasks]
        if any(preemptable) and not all(preemptable):
            self.source.drop("volcano.sh/preemptable on only some tasks", "a gang is preemptible as a whole")
        settings = annotated_settings(self.source, all(preemptable))
        self._check_settings(settings, {task.name: task.replicas for task in tasks})
        self.lifecycle |= settings
        jobs = [self._job(task, index) for task in tasks for index in self._indexes(task)]
        group = pod_group(self.source, self._group_spec(), self.labels)
        self._expire(jobs)
        return [group, *self._volume_claims(), *self.plugins.objects(), *jobs]

    def _check_tasks(self) -> None:
        source, seen = self.source, set()
        source.require_dns_label(source.name, "the PodGroup's name")
        for position, task in enumerate(self.job.tasks):
            where, task.name = f"spec.tasks[{position}]", task.name or f"default{position}"
            source.parse(api.PodTemplate, task.template, f"{where}.template")
            for key in sorted(without_empty(task.template).keys() - {"metadata", "spec"}):
                source.drop(f"{where}.template.{key}")
            task.template = copy.deepcopy(task.template)
            source.require_dns_label(task.name, f"the role of {where}")
            source.require_dns_label(f"{source.name}-{task.name}-{max(task.replicas - 1, 0)}", "a host name")
            if task.name in seen:
                source.refuse(f"two tasks are named {task.name}")
            seen.add(task.name)
            if task.minimum > task.replicas:
                source.refuse(f"{where}.minAvailable is {task.minimum}, but it has {task.replicas} replicas")
            if task.partition_policy and task.replicas % (each := task.partition_policy.partition_size):
                source.refuse(f"{where} has {task.replicas} replicas, which is no multiple of {each}")
            if not task.replicas:
                source.remark(f"the task {task.name} has no replicas and is left out")
        size = sum(task.replicas for task in self.job.tasks)
        if not 0 < size <= MAX_MEMBERS:
            source.refuse(f"its tasks have {size} replicas", f"a gang has from 1 to {MAX_MEMBERS}")
        if self.job.min_available > size:
            source.refuse(
                f"spec.minAvailable is {self.job.min_available}, but its tasks have {size} replicas"
            )

    def _check_settings(self, settings: Json, sizes: dict[str, int]) -> None:
        """Check the PodGroup against its Jobs. No webhook does, and one that asks too much waits for ever."""
        source, roles, size = self.source, settings.get("roles", ()), sum(sizes.values())
        if settings.get("minMember", 0) > size:
            source.refuse(
                f"{names.MIN_MEMBER} is {settings['minMember']}, but its tasks have {size} replicas"
            )
        policies = settings.get("policies", ())
        for name in (*(role["name"] for role in roles), *(each.get("role") for each in policies)):
            if name and name not in sizes:
                source.refuse(
                    f"the job has no role {name}, which its annotations name", f"use {', '.join(sizes)}"
                )
        for role in roles:
            if role["minMember"] > sizes[role["name"]]:
                source.refuse(
                    f"the minimum {role['name']}={role['minMember']} is more than that task's replicas"
                )
        if policies and self.lifecycle["policies"]:
            source.remark(f"its policies are left out, as {names.PREFIX}policies takes their place")

    def _group_spec(self) -> Json:
        job = self.job
        by_task = {task.name: task.minimum for task in job.tasks}
        minimum = job.min_available or max(sum(by_task.values()), 1)
        stated = any(task.min_available not in (None, task.replicas) for task in job.tasks)
        if job.scheduler_name not in ("", "volcano"):
            self.source.remark(f"schedulerName {job.scheduler_name} is taken to be Volcano, and is left out")
        if job.max_retry and restarts(self.lifecycle):
            self.source.remark(f"maxRetries {job.max_retry} allows one attempt more than Volcano's maxRetry")
        return {
            "minMember": minimum,
            "roles": role_minimums(self.source, minimum, by_task, stated=stated),
            "queue": job.queue,
            "priorityClassName": job.priority_class_name,
            "maxRetries": job.max_retry or None,
            "expectedDuration": job.running_estimate,
            "ttlSecondsAfterFinished": job.ttl_seconds_after_finished,
            "topology": self.topology,
            **self.lifecycle,
        }

    def _indexes(self, task: api.Task) -> list[int | None]:
        if not self.plugins.differs_by_pod(task):
            return [None]
        if task.replicas > MAX_SINGLE_JOBS:
            self.source.refuse(
                f"the task {task.name} needs a Job for each pod, and the limit is {MAX_SINGLE_JOBS}"
            )
        return list(range(task.replicas))

    def _job(self, task: api.Task, index: int | None) -> Json:
        name = f"{self.source.name}-{task.name}" + ("" if index is None else f"-{index}")
        template = copy.deepcopy(task.template)
        pods = Replicas(task, index, template["spec"])
        if index is not None:
            pods.spec["hostname"] = pods.spec.get("hostname") or name
        self._identify(template, pods)
        self._default(pods)
        self._mount_volumes(pods.spec)
        wait_for_dependencies(self.source, self.job, self.plugins, pods)
        self.plugins.apply(pods)
        self._check_mounts(pods)
        check_variables(self.source, task.name, pods.spec, indexed=index is None)
        unpin(self.source, pods.spec)
        tidy(template)
        count = task.replicas if index is None else 1
        spec = {
            "completionMode": "Indexed" if index is None else "NonIndexed",
            "completions": count,
            "parallelism": count,
            **failure_fields(self.source, pods, self.lifecycle, self.job),
            # Otherwise a pod and its replacement would share a host name.
            "podReplacementPolicy": "Failed",
            "template": {"metadata": template["metadata"], "spec": pods.spec},
        }
        return self.source.manifest("batch/v1", "Job", name, self.labels, spec=spec)

    def _identify(self, template: Json, pods: Replicas) -> None:
        """Label the pods for Tutti, and as Volcano did wherever the input relies on that."""
        known = {
            JOB_NAME: self.source.name,
            JOB_NAMESPACE: self.source.namespace,
            TASK_SPEC: pods.task.name,
            TASK_INDEX: None if pods.index is None else str(pods.index),
            QUEUE_NAME: self.job.queue or names.DEFAULT_QUEUE,
        }
        labels = section(template["metadata"], "labels")
        labels |= without_empty({key: known[key] for key in POD_LABELS if key in self.labels_in_use})
        for key, instead in _INSTEAD_OF_LABEL.items():
            if self.labels_in_use.get(key) and key not in labels:
                self.source.remark(f"its pods will not have the label {key}, which the input uses; {instead}")
        labels |= {**self.labels, names.ROLE: pods.task.name}
        if pods.index is not None and (self.topology or "topology" in self.lifecycle):
            labels[names.INDEX] = str(pods.index)
        labels.pop(names.WORKLOAD_ID, None)
        template["metadata"].pop("name", None)
        for reference in (each for each in mappings(pods.spec) if "fieldPath" in each):
            if reference["fieldPath"] == "metadata.name":
                self.source.remark("pod names now end in a random suffix; only the host names are as before")
            elif match := _OWN_FIELD.fullmatch(str(reference["fieldPath"])):
                if match[1] in labels:
                    reference["fieldPath"] = f"metadata.labels['{match[1]}']"
                elif match[1] in (TASK_INDEX, JOB_NAMESPACE):
                    reference["fieldPath"] = INDEX_FIELD if match[1] == TASK_INDEX else "metadata.namespace"
                else:
                    self.source.remark(f"its pods read {match[1]}, which they will not have")

    def _default(self, pods: Replicas) -> None:
        spec = pods.spec
        if spec.get("restartPolicy") in (None, "", "Always"):
            spec["restartPolicy"] = "OnFailure"
            self.source.remark(
                f"the task {pods.task.name} restarts OnFailure, as a Job cannot restart Always"
            )
        if spec.get("hostNetwork") and not spec.get("dnsPolicy"):
            spec["dnsPolicy"] = "ClusterFirstWithHostNet"
        if self.job.priority_class_name and not spec.get("priorityClassName"):
            spec["priorityClassName"] = self.job.priority_class_name

    def _claim_name(self, position: int) -> str:
        return self.job.volumes[position].volume_claim_name or f"{self.source.name}-volume-{position}"

    def _volume_claims(self) -> list[Json]:
        made = []
        for position, volume in enumerate(self.job.volumes):
            if not volume.volume_claim_name:
                if not volume.volume_claim:
                    self.source.refuse(
                        f"spec.volumes[{position}] has neither volumeClaimName nor volumeClaim"
                    )
                name, spec = self._claim_name(position), volume.volume_claim
                made.append(self.source.manifest("v1", "PersistentVolumeClaim", name, self.labels, spec=spec))
            elif volume.volume_claim:
                # Volcano writes the name of the claim that it made into the stored Job.
                instead = (
                    f"the pods use {volume.volume_claim_name}, which goes with the Job if Volcano made it"
                )
                self.source.drop(f"spec.volumes[{position}].volumeClaim", instead)
        return made

    def _mount_volumes(self, spec: Json) -> None:
        volumes: dict[str, str] = {}
        for position, volume in enumerate(self.job.volumes):
            if (claim := self._claim_name(position)) not in volumes:
                volumes[claim] = add_volume(
                    spec, f"job-volume-{position}", persistentVolumeClaim={"claimName": claim}
                )
            for container in containers(spec, init=False):
                add(container, "volumeMounts", {"name": volumes[claim], "mountPath": volume.mount_path})

    def _check_mounts(self, pods: Replicas) -> None:
        for container in containers(pods.spec):
            mounts = container.get("volumeMounts") or ()
            for path, count in Counter(str(mount.get("mountPath") or "") for mount in mounts).items():
                if count > 1 or not path:
                    fault = f"two mounts at {path[:80]}" if path else "a mount with no path"
                    self.source.refuse(
                        f"the task {pods.task.name} would have {fault}", "check its plugins and volumes"
                    )

    def _expire(self, jobs: list[Json]) -> None:
        """Carry the time to live over. One of several Jobs must not expire, as its pods would be missed."""
        if (seconds := self.job.ttl_seconds_after_finished) is None:
            return
        if len(jobs) == 1:
            jobs[0]["spec"]["ttlSecondsAfterFinished"] = max(seconds, SHORTEST_JOB_TTL)
        if len(jobs) > 1 or self.job.volumes or self.job.plugins.keys() - {"env"}:
            self.source.remark(
                f"ttlSecondsAfterFinished deletes only the PodGroup{' and the Job' * (len(jobs) == 1)};"
                f" the other objects have the label {names.POD_GROUP}={self.source.name}"
            )
