"""A Volcano Job: one role for each task. It has no suspend, so it is aborted and resumed by Commands."""

import asyncio
from dataclasses import replace
from typing import ClassVar

from tutti.cluster.client import ApiError, Client
from tutti.cluster.workloads.adapter import Adapter, Part, rule
from tutti.cluster.workloads.paths import EACH, Path, annotations_of, dig
from tutti.model import names
from tutti.model.annotations import InvalidWorkload
from tutti.model.gang_spec import OnPartialStart, PodGroupSpec
from tutti.model.phases import Phase
from tutti.model.raw import Json, Resource

COMMANDS = Resource("bus.volcano.sh/v1alpha1", "Command", "commands")
RESUME_POLLS, POLL_SECONDS = 15, 0.2
_RETRIES = ("status", "retryCount")


class VolcanoJob(Adapter):
    resource = Resource("batch.volcano.sh/v1alpha1", "Job", "jobs")
    slug = "vcjob"
    owns_pods = True
    name_labels = ("volcano.sh/job-name",)
    role_labels = ("volcano.sh/task-spec",)
    template_patterns = (("spec", "tasks", EACH, "template"),)
    phase_path = ("status", "state", "phase")
    endings: ClassVar = {
        "Completing": Phase.SUCCEEDED,
        "Completed": Phase.SUCCEEDED,
        "Terminating": Phase.FAILED,
        "Terminated": Phase.FAILED,
        "Failed": Phase.FAILED,
    }
    extra_rules = (rule(COMMANDS, "create"), rule(resource, "patch", subresource="status"))

    def role_at(self, raw: Json, path: Path) -> str:
        # Volcano's own webhook names a task so.
        return str(dig(raw, *path[:3], "name") or f"default{path[2]}").lower()

    def parts(self, raw: Json) -> list[Part]:
        scheduler = {"schedulerName": dig(raw, "spec", "schedulerName") or "volcano"}
        parts = []
        for path in self.template_paths(raw):
            task = dig(raw, *path[:3])
            template = task["template"] | {"spec": scheduler | dig(task, "template", "spec", default={})}
            awaited = tuple(name.lower() for name in dig(task, "dependsOn", "name", default=()))
            part = Part(self.role_at(raw, path), template, dig(task, "replicas", default=0))
            part = replace(part, minimum=task.get("minAvailable"))
            parts.append(replace(part, upfront=0, after_running=awaited) if awaited else part)
        return parts

    def own_minimum(self, raw: Json) -> int | None:
        minimum: int | None = dig(raw, "spec", "minAvailable")
        return minimum

    def gang_defaults(self, raw: Json) -> Json:
        return {"priority_class_name": dig(raw, "spec", "priorityClassName") or None}

    def check(self, raw: Json, spec: PodGroupSpec) -> list[str]:
        resumes = spec.on_partial_start is OnPartialStart.RETRY or spec.preemptible
        if resumes and dig(raw, "spec", "maxRetry") == 1:
            raise InvalidWorkload(
                "Volcano fails this Job as soon as it is resumed; set spec.maxRetry to 2 or more"
            )
        return []

    def suspended(self, raw: Json) -> bool:
        return dig(raw, *self.phase_path) in ("Aborting", "Aborted")

    def may_relabel(self, raw: Json) -> bool:
        return False

    async def stop(self, client: Client, raw: Json) -> None:
        if self.suspended(raw):
            return
        if dig(raw, *self.phase_path) == "Restarting":
            raise ApiError(0, "Volcano ignores an abort while it restarts a Job", "NotYet")
        await self.write(client, raw, {}, mark=str(dig(raw, *_RETRIES, default=0)))
        await self._command(client, raw, "AbortJob")

    async def resume(self, client: Client, raw: Json) -> None:
        """Resume the Job, and give back the retry that Volcano counts for that."""
        mark = annotations_of(raw)[names.STOPPED]
        spent = int(mark) if mark.isascii() and mark.isdigit() else dig(raw, *_RETRIES, default=0)
        if self.suspended(raw):
            # Given back in advance where the count allows: at maxRetry the resume itself fails the Job.
            if spent:
                await self._set_retries(client, raw, spent - 1)
            await self._command(client, raw, "ResumeJob")
            raw = await self._resumed(client, raw)
        if dig(raw, *_RETRIES, default=0) == spent + 1:
            raw = await self._set_retries(client, raw, spent)
        await self.write(client, raw, {}, mark=None)

    async def _resumed(self, client: Client, raw: Json) -> Json:
        """The Job once its controller has obeyed, or as it is after a few seconds."""
        for _ in range(RESUME_POLLS):
            await asyncio.sleep(POLL_SECONDS)
            raw = await client.call("GET", self.path_of(raw))
            if not self.suspended(raw):
                break
        return raw

    async def _set_retries(self, client: Client, raw: Json, count: int) -> Json:
        guard = {"resourceVersion": raw["metadata"]["resourceVersion"]}
        return await client.patch(
            self.path_of(raw, "status"), {"metadata": guard, "status": {"retryCount": count}}
        )

    async def _command(self, client: Client, raw: Json, action: str) -> None:
        metadata = raw["metadata"]
        target = {"apiVersion": self.resource.api_version, "kind": self.resource.kind, "controller": True}
        target |= {"name": metadata["name"], "uid": metadata["uid"]}
        command = {
            "apiVersion": COMMANDS.api_version,
            "kind": COMMANDS.kind,
            "metadata": {
                "namespace": metadata["namespace"],
                # Volcano deletes a Command as it takes it up, so one of this name is still to be carried out.
                "name": f"tutti-{action.lower()}-{metadata['uid']}",
                "ownerReferences": [target],
            },
            "action": action,
            "target": target,
        }
        try:
            await client.create(COMMANDS, command)
        except ApiError as error:
            if error.status != 409:
                raise


ADAPTER = VolcanoJob()
