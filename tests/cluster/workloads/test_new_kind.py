"""A workload kind is one file: adding it reaches the commands, the operator and the chart."""

import json
import subprocess
import sys

from tests.support.cluster import ROOT
from tutti.cluster.workloads.catalog import RESOURCES

KIND = """
from tutti.cluster.workloads.adapter import Adapter
from tutti.model.raw import Resource


class Sweep(Adapter):
    resource = Resource("example.com/v1", "Sweep", "sweeps")
    slug = "sweep"
    template_patterns = (("spec", "trial"),)
    index_label = "example.com/trial"
    name_labels = ("example.com/sweep",)

    def parts(self, raw):
        return [self.part(raw, ("spec", "trial"), raw["spec"]["trials"])]


ADAPTER = Sweep()
"""

# The catalog is read once, at import, so the new file needs a process of its own.
PROBE = """
import json, sys
from tutti.cluster.workloads import kinds
kinds.__path__.append(sys.argv[1])

from tests.support.commands import invoke
from tools.generate import definitions
from tutti.cli.doctor import surroundings
from tutti.cluster import owners
from tutti.runtime import discovery
from tutti.sandbox.behaviour import index_of

print(json.dumps({
    "chart": {path.name: text for path, text in definitions().items()},
    "catalogs": [[a.slug for a in module.ADAPTERS] for module in (discovery, owners)],
    "doctor": [resource.kind for resource in surroundings.RESOURCES],
    "index": index_of({"metadata": {"labels": {"example.com/trial": "3"}}}),
    "fit": [invoke("fit", "--fleet", sys.argv[2], "-f", name, code=None).code for name in sys.argv[3:]],
}))
"""


def sweep(trials):
    """Its pods avoid each other by a label that only its controller sets."""
    selector = {"matchLabels": {"example.com/sweep": "search"}}
    apart = [{"labelSelector": selector, "topologyKey": "kubernetes.io/hostname"}]
    pod = {
        "containers": [{"name": "main", "image": "trial"}],
        "affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": apart}},
    }
    spec = {"trials": trials, "trial": {"spec": pod}}
    return {"apiVersion": "example.com/v1", "kind": "Sweep", "metadata": {"name": "search"}, "spec": spec}


def test_a_kind_in_one_new_file_is_known_everywhere(tmp_path):
    (tmp_path / "sweep.py").write_text(KIND)
    manifests = [tmp_path / "four.json", tmp_path / "five.json"]
    for path, trials in zip(manifests, (4, 5), strict=True):
        path.write_text(json.dumps(sweep(trials)))
    four_nodes = ROOT / "examples/fleets/small.yaml"
    command = [sys.executable, "-c", PROBE, tmp_path, four_nodes, *manifests]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    seen = json.loads(result.stdout)

    assert seen["fit"] == [0, 1]
    assert seen["index"] == 3
    assert all("sweep" in slugs for slugs in seen["catalogs"])
    assert "Sweep" in seen["doctor"]
    for name in ("rules.yaml", "webhooks.yaml", "policies.yaml"):
        assert "sweeps" in seen["chart"][name], name
    assert "object.spec.trial" in seen["chart"]["webhooks.yaml"].replace("?", "")


def test_the_manual_lists_every_kind():
    table = (ROOT / "docs/workloads.md").read_text().partition("## Kinds")[2].partition("\n## ")[0]
    listed = " ".join(line.split("|")[1] for line in table.splitlines() if line.startswith("|"))
    assert {resource.kind for resource in RESOURCES} <= set(listed.replace(",", " ").split())
