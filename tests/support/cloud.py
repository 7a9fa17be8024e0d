"""A virtual cluster whose default queue orders nodes. The test plays the autoscaler."""

from tests.support import objects
from tests.support.objects import GPU, queue
from tests.support.virtual import VirtualCluster
from tutti.model import names
from tutti.model.provisioning.api import Answer
from tutti.model.provisioning.orders import Answers
from tutti.model.raw import format_time

REQUEST, PLACEHOLDERS = {"method": "ProvisioningRequest"}, {"method": "Placeholders"}
HOME = "tutti-system"


class Cloud(VirtualCluster):
    def __init__(self, *manifests, provisioning=REQUEST, limit=None, **options):
        limits = {"limit": {GPU: str(limit)}} if limit else {}
        super().__init__(queue("default", provisioning=provisioning, **limits), *manifests, **options)
        self.advance(1)

    def restart(self, *args, **kwargs):
        super().restart(*args, **kwargs)
        self.world.home = HOME

    def add_node(self, name, gpus=8, **fields):
        node = objects.node(name, gpus=gpus, **fields)
        node["metadata"]["creationTimestamp"] = format_time(self.now)
        self.apply(node)
        self.advance(2)

    def answer(self, name, kind, message=""):
        known = self._stored.get(("Answers", ""), Answers({})).by_order
        self.put(("Answers", ""), Answers({**known, self.order(name).id: Answer(kind=kind, message=message)}))
        self.advance(2)

    def add_pod(self, name, **spec):
        pod = objects.pod(name, **spec)
        pod["metadata"]["creationTimestamp"] = format_time(self.now)
        self.apply(pod)
        self.advance(2)

    def add_placeholder(self, name, gang, node, namespace=HOME, **spec):
        labels = {names.ORDER: self.order(gang).id, names.PLACEHOLDER_FOR: gang}
        where = {"nodeName": node} if node else {}
        self.apply(objects.pod(name, labels=labels, namespace=namespace, **where, **spec))
        self.advance(2)

    def order(self, name):
        return self.status(name).provisioning

    def ordered(self):
        return {order.gang: sum(len(each.pods) for each in order.pod_sets) for order in self.orders.open}

    def placed(self, name):
        return next(order for order in self.orders.open if order.gang == name)

    def condition(self, name="default"):
        (found,) = (each for each in self.queue_status(name).conditions if each.type == "CanProvision")
        return found.status, found.reason
