"""Other projects' kinds without their controllers: the examples, open CRDs, and pods made from templates."""

import copy
from contextlib import asynccontextmanager
from pathlib import Path

import yaml

from tests.support.objects import JOB_LABEL, manifest
from tests.support.waiting import eventually
from tutti.cluster.workloads.catalog import adapter_for
from tutti.cluster.workloads.paths import dig
from tutti.model.resources import CRDS

EXAMPLES = Path(__file__).parents[2] / "examples"


def example(name, **settings):
    """The documents of an example. `settings` are further annotations for the last of them."""
    documents = list(yaml.safe_load_all((EXAMPLES / f"{name}.yaml").read_text()))
    for key, value in settings.items():
        documents[-1]["metadata"]["annotations"][f"tutti.dev/{key.replace('_', '-')}"] = str(value)
    return documents


def open_crd(resource):
    """A CRD that accepts any fields."""
    version = {
        "name": resource.version,
        "served": True,
        "storage": True,
        "subresources": {"status": {}},
        "schema": {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}},
    }
    spec = {
        "group": resource.group,
        "scope": "Namespaced" if resource.namespaced else "Cluster",
        "names": {"kind": resource.kind, "plural": resource.plural},
        "versions": [version],
    }
    name, approval = f"{resource.plural}.{resource.group}", {"api-approved.kubernetes.io": "unapproved"}
    return manifest(CRDS.api_version, CRDS.kind, name, annotations=approval, spec=spec)


@asynccontextmanager
async def installed(sandbox, resources):
    crds = await sandbox.apply(*map(open_crd, resources))
    paths = [CRDS.path(name=crd["metadata"]["name"]) for crd in crds]

    async def gone():
        return not any([await sandbox.client.get(path) for path in paths])

    try:
        yield
    finally:
        for path in paths:
            await sandbox.client.delete(path)
        await eventually(gone)


def owned_by(owner, body):
    reference = {key: owner[key] for key in ("apiVersion", "kind")}
    reference |= {key: owner["metadata"][key] for key in ("name", "uid")}
    body["metadata"]["ownerReferences"] = [{**reference, "controller": True}]
    return body


def pods_of(owner, role, count, *, prefix=None, labels=None):
    """What the owner's controller would make from its template for this role."""
    adapter, name = adapter_for(owner["apiVersion"], owner["kind"]), owner["metadata"]["name"]
    (template,) = [part.template for part in adapter.parts(owner) if part.role == role]
    template = copy.deepcopy(template)
    for container in template["spec"]["containers"]:
        container.setdefault("image", "busybox")
    labels = {**dig(template, "metadata", "labels", default={}), JOB_LABEL: name, **(labels or {})}
    names = (f"{prefix or f'{name}-{role}'}-{index}" for index in range(count))
    return [
        owned_by(
            owner, manifest("v1", "Pod", each, labels=dict(labels), spec=copy.deepcopy(template["spec"]))
        )
        for each in names
    ]
