"""Running `tutti` in this process, and PodGroups with a given record, for the tests of commands."""

import asyncio
import json
from dataclasses import dataclass

import structlog
from typer.testing import CliRunner

from tests.support.objects import manifest, pod_group
from tutti.cli.main import app
from tutti.model.group import PodGroup
from tutti.model.raw import format_time

RBAC = "rbac.authorization.k8s.io/v1"


@dataclass(frozen=True)
class Said:
    code: int
    out: str
    err: str

    @property
    def data(self):
        return json.loads(self.out)

    def row(self, first):
        """The words of the first line that starts with this word."""
        return next(line.split() for line in self.out.splitlines() if line.split()[:1] == [first])


def invoke(*args, code=0, stdin=None, env=None):
    """Checks the exit status, and that a failure is one line."""
    __tracebackhide__ = True
    configured = structlog.is_configured()
    result = CliRunner().invoke(app, list(map(str, args)), input=stdin, env=env, catch_exceptions=False)
    if not configured:
        structlog.reset_defaults()
    said = Said(result.exit_code, result.stdout, result.stderr)
    assert code is None or said.code == code, said
    if code == 2:
        assert said.err.startswith("error: ") and said.err.count("\n") == 1, said
    return said


async def tutti(cluster, *args, kubeconfig=None, **options):
    return await asyncio.to_thread(invoke, *args, "--kubeconfig", kubeconfig or cluster.kubeconfig, **options)


async def store_group(cluster, name, status, *, size=8, namespace=None, **spec):
    """A PodGroup with the status that an operator might have written."""
    group = pod_group(name, size, namespace=namespace, **spec)
    await cluster.apply(group)
    return await cluster.patch(group, {"status": status}, "status")


def recorded_group(name, status, *, created=0.0, namespace="ml", **spec):
    """The same as a value, with no cluster."""
    raw = pod_group(name, 8, namespace=namespace, **spec)
    raw["metadata"] |= {"uid": name, "creationTimestamp": format_time(created)}
    return PodGroup.from_json(raw | {"status": status})


async def tenant(cluster, *verbs, resources=("podgroups",), groups=("tutti.dev",)):
    """The kubeconfig of a user who has only these rights, and only in the test's namespace."""
    name = "-".join(("user", cluster.namespace, *verbs))
    rule = {"apiGroups": list(groups), "resources": list(resources), "verbs": list(verbs)}
    reference = {"apiGroup": RBAC.partition("/")[0], "kind": "Role", "name": name}
    await cluster.apply(
        manifest(RBAC, "Role", name, rules=[rule]),
        manifest(RBAC, "RoleBinding", name, roleRef=reference, subjects=[{"kind": "User", "name": name}]),
    )
    return cluster.sandbox.user_kubeconfig(name, namespace=cluster.namespace)
