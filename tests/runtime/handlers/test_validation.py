"""A PodGroup or Queue with which no gang could start is stored, and its writer is warned."""

import json

from tests.support.objects import node, pod_group, queue


async def test_the_writer_is_warned_and_never_refused(cluster):
    async def warnings(*items):
        text = json.dumps({"apiVersion": "v1", "kind": "List", "items": items})
        result = await cluster.run(cluster.sandbox.bin / "kubectl", "apply", "-f", "-", stdin=text)
        assert result.returncode == 0, result.stderr
        return result.stderr

    assert await warnings(queue("open"), pod_group("a", 1, queue="open"), pod_group("b", 1)) == ""
    assert "the Queue typo does not exist" in await warnings(pod_group("c", 1, queue="typo"))
    await cluster.apply(queue("shut", state="Closed"), node("n", labels={"pool": "a"}))
    assert "the Queue shut is closed" in await warnings(pod_group("d", 1, queue="shut"))
    assert "no namespace may submit" in await warnings(queue("nobody") | {"spec": {}})
    assert "the parent typo does not exist" in await warnings(queue("orphan", parent="typo"))
    assert await warnings(queue("dept"), queue("team", parent="dept")) == ""
    assert "matches no node" in await warnings(queue("nowhere", nodeSelector={"pool": "b"}))
    assert await warnings(queue("somewhere", nodeSelector={"pool": "a"})) == ""
    assert "write nvidia.com/gpu" in await warnings(queue("quota", limit={"requests.nvidia.com/gpu": "2"}))
