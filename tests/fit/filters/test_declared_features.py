import pytest

from tests.fit.bench import plugin_fleet, pods
from tests.support import objects as make

RESTARTING = {"name": "c", "restartPolicyRules": [{"action": "RestartAllContainers"}]}
MOUNTING = {"name": "c", "volumeMounts": [{"name": "v", "bindMountOptions": ["noexec"]}]}


@pytest.mark.parametrize(
    ("spec", "feature"),
    [
        ({"containers": [RESTARTING]}, "RestartAllContainersOnContainerExits"),
        ({"initContainers": [RESTARTING]}, "RestartAllContainersOnContainerExits"),
        ({"hostNetwork": True, "hostUsers": False}, "UserNamespacesHostNetworkSupport"),
        ({"containers": [MOUNTING]}, "VolumeBindMountOptions"),
    ],
)
def test_a_pod_goes_only_to_a_node_that_declares_what_it_needs(spec, feature):
    bench, node = plugin_fleet(1, 1), make.node("n1", gpus=1)
    assert (
        f"2 nodes are ruled out by its need for a node that declares {feature}"
        in bench.refusal(pods(1, **spec)).message
    )
    bench.put(node | {"status": node["status"] | {"declaredFeatures": [feature]}})
    assert bench.where(pods(1, **spec)) == ["n1"]


def test_a_like_setting_needs_no_feature():
    container = {"name": "c", "restartPolicyRules": [{"action": "Restart"}], "volumeMounts": [{"name": "v"}]}
    assert plugin_fleet(1).where(pods(1, hostUsers=False, containers=[container])) == ["n0"]
