from tutti.cluster.client import Listing
from tutti.cluster.served import OptionalInformer
from tutti.model.devices import TaintRule
from tutti.model.resources import TAINT_RULE_VERSIONS


class Server:
    """Serves one DeviceTaintRule in the version that a test sets, as a cluster does across upgrades."""

    version = None

    async def get(self, path):
        return {"resources": [{"name": "devicetaintrules"}]} if path.endswith(f"/{self.version}") else None

    async def pages(self, path):
        assert path == f"/apis/resource.k8s.io/{self.version}/devicetaintrules"
        yield Listing([{"metadata": {"name": "broken", "uid": "1", "resourceVersion": "1"}}], "1")


async def test_a_kind_is_followed_from_version_to_version_without_a_gap():
    informer, server, seen = OptionalInformer(TAINT_RULE_VERSIONS, TaintRule.from_json), Server(), []
    informer.listeners.append(lambda _, new: seen.append((server.version, new)))
    for version in (None, "v1alpha3", "v1beta2", "v1", None):
        server.version = version
        await informer.load(server)
        assert informer.synced.is_set()
    assert seen == [("v1alpha3", TaintRule("broken")), (None, None)]


async def test_a_kind_that_is_not_served_is_confirmed_without_a_read():
    informer, server = OptionalInformer(TAINT_RULE_VERSIONS, TaintRule.from_json), Server()
    server.version = None
    await informer.load(server)
    await informer.confirm_all(server)
    assert informer.empty
