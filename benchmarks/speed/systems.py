"""What stands between a Job and its pods' nodes: kube-scheduler alone, or Tutti before it."""

import os

from tests.support.objects import gang_job, job
from tests.support.operator import operator_kubeconfig
from tutti.model.crds import custom_resource_definitions
from tutti.sandbox.local_operator import LocalOperator


class Floor:
    name, program = "Floor", None
    variables = ()
    """The environment variables that say where its build is."""

    @classmethod
    def is_available(cls):
        return all(variable in os.environ for variable in cls.variables)

    def crds(self):
        return []

    async def start(self, sandbox, gpus, dra):
        """`gpus` is the fleet's total, and `dra` whether they are DRA devices."""

    def manifests(self, name, size, **pod_spec):
        """What a user applies for one gang, in order."""
        return [job(name, size, **pod_spec)]


class Tutti(Floor):
    """Under the chart's ServiceAccount and admission policies, which the API server checks on each write."""

    name = "Tutti"

    def crds(self):
        return custom_resource_definitions()

    async def start(self, sandbox, gpus, dra):
        operator = LocalOperator(sandbox.workspace, await operator_kubeconfig(sandbox))
        await operator.start()
        self.program = operator.program

    def manifests(self, name, size, **pod_spec):
        return [gang_job(name, size, **pod_spec)]
