"""Which pods become gangs of one in a namespace with `tutti.dev/gate-gpu-pods`, and the labels they get."""

import secrets

from tutti.cluster.informers import Informers
from tutti.cluster.workloads import gang_of_one
from tutti.cluster.workloads.adapter import label_safe
from tutti.cluster.workloads.catalog import GROUP_ADAPTERS
from tutti.cluster.workloads.paths import Edit
from tutti.cluster.workloads.submission import generate_name
from tutti.model import names
from tutti.model.annotations import InvalidWorkload
from tutti.model.gpu_models import GPU_RESOURCES, is_gpu_resource, may_select_gpus
from tutti.model.raw import Json
from tutti.runtime.webhooks.hooks import Refusal

_CLASS_PREFIX = "deviceclass.resource.kubernetes.io/"
_IN_FOREIGN_GROUP = " || ".join(adapter.pod_condition for adapter in GROUP_ADAPTERS)

CONDITIONS = {
    "may-ask-for-gpu": "object.spec.?resourceClaims.orValue([]).size() > 0 || "
    "(object.spec.containers + object.spec.?initContainers.orValue([])).exists(c, "
    f"c.?resources.?limits.orValue({{}}).exists(r, r.matches('^({GPU_RESOURCES})$') || "
    f"r.startsWith('{_CLASS_PREFIX}')))",
    "names-no-node": "object.spec.?nodeName.orValue('') == ''",
    "not-of-daemon-set": "!object.metadata.?ownerReferences.orValue([]).exists(o, o.kind == 'DaemonSet')",
    # Admitted one by one, its pods could hold quota for ever while their scheduler waits for the rest.
    "in-no-foreign-group": f"!({_IN_FOREIGN_GROUP})",
}
"""The API server checks these, so that no other pod of the namespace depends on Tutti."""


def asks_for_gpu(informers: Informers, namespace: str, spec: Json) -> bool:
    """A claim, template or class that is not known yet counts as a GPU's, since it may turn out to be one."""
    containers = (*spec.get("containers", ()), *(spec.get("initContainers") or ()))
    limits = {
        name
        for container in containers
        for name, amount in ((container.get("resources") or {}).get("limits") or {}).items()
        if amount != "0"
    }
    if any(map(is_gpu_resource, limits)):
        return True
    classes = {name.removeprefix(_CLASS_PREFIX) for name in limits if name.startswith(_CLASS_PREFIX)}
    for ref in spec.get("resourceClaims") or ():
        claim, template = ref.get("resourceClaimName") or "", ref.get("resourceClaimTemplateName") or ""
        source = informers.claims.get(namespace, claim) or informers.claim_templates.get(namespace, template)
        if source is None:
            return True
        classes |= {
            each.device_class for options in source.spec.requests for each in options if not each.admin
        }
    return any(
        (known := informers.device_classes.get("", name)) is None or may_select_gpus(known)
        for name in classes
    )


def label_as_gang(informers: Informers, request: Json, edit: Edit) -> None:
    """The gang has the pod's name, unless another kind's gang has it, for which the pod would wait."""
    try:
        gang_of_one.spec_of(edit.raw)
        if not edit.raw["metadata"].get("name"):
            generate_name(edit)
    except InvalidWorkload as error:
        raise Refusal(str(error)) from None
    name, token = edit.raw["metadata"]["name"], secrets.token_hex(8)
    taken = informers.groups.get(request["namespace"], label_safe(name))
    if taken and not (taken.owner and gang_of_one.is_pod(taken.owner) and taken.owner.name == name):
        name = f"{name}-{token[:5]}"
    labels = {
        names.POD_GROUP: label_safe(name),
        names.WORKLOAD_ID: gang_of_one.ID_PREFIX + token,
        names.GANG_OF_ONE: "true",
    }
    for key, value in labels.items():
        edit.set(("metadata", "labels", key), value)
    edit.set(("metadata", "annotations", names.SUBMITTED_BY), request["userInfo"]["username"])
