from tests.fit.bench import dra_fleet, mig_slice, pods
from tests.support import objects as make
from tutti.model.fleet.slices import shaped_for
from tutti.model.version import KubernetesVersion


def test_counter_sets_stay_with_their_devices_on_1_34():
    assert shaped_for(KubernetesVersion(34), [mig_slice("n0")]) == [mig_slice("n0")]


def test_later_versions_get_the_same_pool_with_slices_of_counter_sets():
    other = [make.node("n0"), make.resource_slice("n1", 1)]
    shaped = shaped_for(KubernetesVersion(35), [*other, mig_slice("n0", cards=9)])
    assert shaped[:2] == other
    specs = [each["spec"] for each in shaped[2:]]
    sizes = [(len(spec.get("devices", ())), len(spec.get("sharedCounters", ()))) for spec in specs]
    assert sizes == [(90, 0), (0, 8), (0, 1)]
    bench = dra_fleet(0)
    whole = make.request(cel=f"device.attributes['{make.DRIVER}'].profile == '3g.40gb'")
    bench.put(*shaped[2:], make.claim_template("half", whole))
    assert bench.refusal(pods(19, template="half")).fitting == 18
