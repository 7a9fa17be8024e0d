import pytest

from tutti.model.version import KubernetesVersion
from tutti.sandbox.plane import Options

GATE, API = "--feature-gates=DRADeviceTaintRules=true", "--runtime-config=resource.k8s.io/v1beta2=true"


@pytest.mark.parametrize(("minor", "added"), [(34, set()), (35, {GATE}), (36, {GATE, API}), (37, set())])
def test_device_taints_bring_their_rules_in_each_version(minor, added):
    version, options = KubernetesVersion(minor), Options({"DRADeviceTaints": True})
    assert set(options.for_version(version).api_flags()) - set(options.api_flags()) == added
    assert Options().for_version(version) == Options()
