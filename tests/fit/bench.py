"""A simulator fed with raw objects, as the watches would feed it."""

import copy

from tests.support import objects as make
from tutti.fit.demand import Demand, NoFit, Placed
from tutti.fit.simulator import Simulator
from tutti.model.claims import Claim, ClaimTemplate
from tutti.model.csi import CsiDriver, CsiNode, StorageCapacity
from tutti.model.devices import DeviceClass, Slice, TaintRule
from tutti.model.namespaces import Namespace
from tutti.model.nodes import Node
from tutti.model.pods import Pod
from tutti.model.volumes import StorageClass, Volume, VolumeClaim

PARSERS = {
    "Node": Node,
    "Pod": Pod,
    "Namespace": Namespace,
    "ResourceSlice": Slice,
    "DeviceClass": DeviceClass,
    "DeviceTaintRule": TaintRule,
    "ResourceClaim": Claim,
    "ResourceClaimTemplate": ClaimTemplate,
    "StorageClass": StorageClass,
    "PersistentVolume": Volume,
    "CSIDriver": CsiDriver,
    "CSINode": CsiNode,
    "CSIStorageCapacity": StorageCapacity,
    "PersistentVolumeClaim": VolumeClaim,
}
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
HOST = "kubernetes.io/hostname"
NIC = "nic.example.com"
BIG = "device.capacity['gpu.nvidia.com'].memory.compareTo(quantity('60Gi')) >= 0"


def parse(raw):
    metadata = {"namespace": "ml", "uid": f"{raw['kind']}-{raw['metadata']['name']}", **raw["metadata"]}
    return PARSERS[raw["kind"]].from_json({**raw, "metadata": metadata})


def pods(count, name="worker", **spec):
    labels = spec.pop("labels", {})
    return [
        parse(make.pod(f"{name}-{n}", job=name, labels={"index": str(n), **labels}, **spec))
        for n in range(count)
    ]


def term(key, **labels):
    return {"topologyKey": key, "labelSelector": {"matchLabels": labels}}


def near(key, job="worker"):
    return {"podAffinity": {REQUIRED: [term(key, **{make.JOB_LABEL: job})]}}


def apart(key, job="worker"):
    return {"podAntiAffinity": {REQUIRED: [term(key, **{make.JOB_LABEL: job})]}}


def spread(key, job="worker", **fields):
    return [
        {**term(key, **{make.JOB_LABEL: job}), "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule", **fields}
    ]


def with_status(raw, **status):
    return {**copy.deepcopy(raw), "status": status}


def allocated(name, node, *devices, users=(), driver=make.DRIVER, **result):
    """A claim that has these devices of a node's pool, reserved for pods by name."""
    results = [{"request": "gpu", "driver": driver, "pool": node, "device": d, **result} for d in devices]
    where = {
        "nodeSelectorTerms": [{"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]}]
    }
    return with_status(
        make.claim(name, make.request(count=len(devices), device_class=driver)),
        allocation={"devices": {"results": results}, "nodeSelector": where},
        reservedFor=[{"resource": "pods", "name": user, "uid": f"Pod-{user}"} for user in users],
    )


class Bench(Simulator):
    def __init__(self, *objects):
        super().__init__()
        self.values = {}
        self.put(*objects)

    def put(self, *objects):
        """Add or replace. Returns the last value."""
        value = None
        for raw in objects:
            key, value = (raw["kind"], raw["metadata"]["name"]), parse(raw)
            self.update(self.values.get(key), value)
            self.values[key] = value
        return value

    def remove(self, kind, name):
        self.update(self.values.pop((kind, name)), None)

    def ask(self, members, minimum=None, **more):
        return self.place(Demand(tuple(members), len(members) if minimum is None else minimum, **more))

    def assignments(self, members, minimum=None, **more):
        answer = self.ask(members, minimum, **more)
        assert isinstance(answer, Placed), answer
        return answer.assignments

    def where(self, members, minimum=None, **more):
        return sorted(assignment.node for assignment in self.assignments(members, minimum, **more))

    def refusal(self, members, minimum=None, **more):
        answer = self.ask(members, minimum, **more)
        assert isinstance(answer, NoFit), answer
        return answer


def plugin_fleet(*gpus, **node):
    return Bench(*(make.node(f"n{n}", gpus=count, **node) for n, count in enumerate(gpus)))


def dra_fleet(*gpus, **node):
    bench = Bench(
        make.device_class(), make.claim_template(), make.claim_template("big", make.request(cel=BIG))
    )
    for n, devices in enumerate(gpus):
        bench.put(make.node(f"n{n}", **node), *([make.resource_slice(f"n{n}", devices)] if devices else []))
    return bench


def devices_of(assignment):
    return [device.device for hold in assignment.claims for device in hold.allocation.devices]


def mig_slice(node, cards=1):
    """Each card is one whole GPU, two halves or seven sevenths."""
    devices, sets = [], []
    for card in range(cards):
        parts = {"gpu": [range(8)], "3g.40gb": [range(4), range(4, 8)], "1g.10gb": [[n] for n in range(7)]}
        for profile, placements in parts.items():
            for number, slots in enumerate(placements):
                counters = {f"slot-{slot}": {"value": "1"} for slot in slots}
                attributes = {"profile": profile, "parentUUID": f"{node}-{card}"}
                draws = [{"counterSet": f"card-{card}", "counters": counters}]
                devices.append(
                    make.device(
                        f"c{card}-{profile[:2]}-{number}", attributes=attributes, consumesCounters=draws
                    )
                )
        sets.append(
            {"name": f"card-{card}", "counters": {f"slot-{slot}": {"value": "1"} for slot in range(8)}}
        )
    return make.resource_slice(node, devices, sharedCounters=sets)


def part_of_pool(name, slices, devices=(), **sets):
    """One slice of n0's pool. `devices` are names that each draw 1 from the counter set `card`."""
    draws = [{"counterSet": "card", "counters": {"parts": {"value": "1"}}}]
    raw = make.resource_slice(
        "n0",
        [make.device(device, consumesCounters=draws) for device in devices],
        pool={"name": "n0", "generation": 1, "resourceSliceCount": slices},
        sharedCounters=[{"name": key, "counters": {"parts": {"value": str(n)}}} for key, n in sets.items()],
    )
    return raw | {"metadata": {"name": name}}
