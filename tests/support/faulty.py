"""A virtual cluster whose kubelet can leave pods stuck, fail them, and pass on their reports."""

from dataclasses import replace

from tests.support.virtual import VirtualCluster
from tutti.model.pods import PodPhase, Progress, Trouble
from tutti.policy.lifecycle.usage import counted_up_to

IMAGE_PULL = {"progress": Progress(waiting=Trouble("ImagePullBackOff", "no such image"), sandbox_ready=True)}


class FaultyCluster(VirtualCluster):
    def __init__(self, *manifests, **options):
        self.stuck = lambda job, number: None
        """For the `number`-th pod of a job's attempt: None to start it, or the fields to set instead."""
        super().__init__(*manifests, **options)

    def placed(self, name):
        return [
            pod for pod in self.jobs[name].pods.values() if not (pod.gated or pod.finished or pod.deleting)
        ]

    def change(self, name, pod, **fields):
        """Fields of the pod or of its progress."""
        progress = {key: fields.pop(key) for key in list(fields) if hasattr(pod.progress, key)}
        super()._put_pod(self.jobs[name], replace(pod, progress=replace(pod.progress, **progress), **fields))

    def start(self, name):
        for pod in self.placed(name):
            if pod.phase is PodPhase.PENDING:
                self.change(name, pod, phase=PodPhase.RUNNING, ready=True, waiting=None, started_at=self.now)

    def report(self, name, progress, members=None):
        for pod in self.running(name)[:members]:
            self.change(name, pod, reported=progress)

    def usage(self, name):
        return counted_up_to(self.status(name), self.now).usage

    def _put_pod(self, job, pod):
        earlier = job.pods.get(pod.uid)
        if (
            earlier
            and earlier.gated
            and not pod.gated
            and (fields := self.stuck(job.name, len(self.placed(job.name))))
        ):
            pod = replace(pod, **{"phase": PodPhase.PENDING, **fields})
        super()._put_pod(job, pod)
