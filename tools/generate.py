"""Write crds/, docs/api.md, the chart's files/ and deploy/ from the source. With --check, only compare."""

import argparse
import asyncio
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path

import yaml

from tools.api_reference import api_reference
from tools.policies import policies
from tutti import __version__
from tutti.model.crds import custom_resource_definitions
from tutti.model.provisioning.manifests import PRIORITY_CLASS
from tutti.model.raw import Json
from tutti.runtime.install import permissions
from tutti.runtime.observing import permissions as observing
from tutti.runtime.operator import HOOKS
from tutti.runtime.webhooks import registration
from tutti.sandbox.binaries import find_or_fetch

ROOT = Path(__file__).resolve().parent.parent
CHART = Path("charts/tutti")
NAMESPACE = "tutti-system"
HEADER = "# Generated from {} by `make generate`. Do not edit.\n"
# `kubectl apply -f` goes in order, and a pod cannot start before its ServiceAccount and rights exist.
FIRST = ("Namespace", "ServiceAccount", "ClusterRole", "ClusterRoleBinding", "Role", "RoleBinding", "Secret")


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: object) -> bool:
        return True


def _yaml(source: str, documents: Iterable[object]) -> str:
    text = yaml.dump_all(documents, Dumper=_Dumper, sort_keys=False, width=110, allow_unicode=True)
    return HEADER.format(source) + text


def _read(path: str) -> str:
    return (ROOT / path).read_text(encoding="utf-8")


def definitions() -> dict[Path, str]:
    crds = {
        Path("crds", f"{definition['metadata']['name']}.yaml"): _yaml("operator/tutti/model", [definition])
        for definition in custom_resource_definitions()
    }
    issuing_cluster, issuing_namespace = permissions.issuing_rules()
    provisioning_cluster, provisioning_namespace = permissions.provisioning_rules()
    rules = {
        "cluster": permissions.cluster_rules(),
        "namespace": permissions.namespace_rules(),
        "issuingCluster": issuing_cluster,
        "issuingNamespace": issuing_namespace,
        "provisioningCluster": provisioning_cluster,
        "provisioningNamespace": provisioning_namespace,
        "uninstall": permissions.uninstalling_rules(),
        "observingCluster": observing.cluster_rules(),
        "observingNamespace": observing.namespace_rules(),
        "explain": permissions.explaining_rules(),
    }
    webhooks = [
        registration.configuration(
            kind, HOOKS, lambda path: {"service": {"name": registration.NAME, "path": path}}
        )
        for kind in registration.KINDS
    ]
    files = {
        **{f"crds/{path.name}": text for path, text in crds.items()},
        "rules.yaml": _yaml("operator/tutti/runtime/install/permissions.py", [rules]),
        "webhooks.yaml": _yaml("the hooks in operator/tutti/runtime", [{"items": webhooks}]),
        "policies.yaml": _yaml("tools/policies.py", [{"items": policies()}]),
        "placeholder-class.yaml": _yaml("operator/tutti/model/provisioning", [PRIORITY_CLASS]),
        "alerts.yaml": HEADER.format("deploy/prometheus") + _read("deploy/prometheus/rules.yaml"),
        "dashboard.json": _read("deploy/grafana/tutti.json"),
    }
    chart = yaml.safe_load(_read(f"{CHART}/Chart.yaml")) | {"version": __version__, "appVersion": __version__}
    return {
        **crds,
        Path("docs/api.md"): api_reference(),
        **{CHART / "files" / name: text for name, text in files.items()},
        CHART / "Chart.yaml": yaml.safe_dump(chart, sort_keys=False, width=110),
    }


def plain_manifests(generated: dict[Path, str]) -> dict[Path, str]:
    """The chart, as it is with the `generated` files, rendered with its default values."""
    helm = asyncio.run(find_or_fetch()) / "helm"
    with tempfile.TemporaryDirectory() as folder:
        shutil.copytree(ROOT / CHART, folder / CHART, ignore=shutil.ignore_patterns("files"))
        _write(Path(folder), generated)
        command = ["template", "tutti", str(folder / CHART), "--namespace", NAMESPACE, "--no-hooks"]
        rendered = subprocess.run([helm, *command], stdout=subprocess.PIPE, text=True, check=True).stdout
    objects = sorted((_without_helm(each) for each in yaml.safe_load_all(rendered) if each), key=_order)
    crds = [each for each in objects if each["kind"] == "CustomResourceDefinition"]
    namespace = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": NAMESPACE}}
    return {
        Path("deploy/crds.yaml"): _yaml(str(CHART), crds),
        Path("deploy/tutti.yaml"): _yaml(str(CHART), [namespace, *(o for o in objects if o not in crds)]),
    }


def _without_helm(manifest: Json) -> Json:
    metadata = manifest["metadata"]
    for field in ("labels", "annotations"):
        kept = {
            key: value
            for key, value in (metadata.pop(field, None) or {}).items()
            if not key.startswith("helm.sh/") and value != "Helm"
        }
        if kept:
            metadata[field] = kept
    return manifest


def _order(manifest: Json) -> tuple[int, str, str]:
    kind = manifest["kind"]
    return FIRST.index(kind) if kind in FIRST else len(FIRST), kind, manifest["metadata"]["name"]


def _write(root: Path, files: dict[Path, str]) -> None:
    for path, text in files.items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_text(text, encoding="utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true")
    check = parser.parse_args().check
    files = definitions()
    files |= plain_manifests(files)
    stale = {
        path: text for path, text in files.items() if not (ROOT / path).exists() or _read(str(path)) != text
    }
    found = (path for folder in ("crds", CHART / "files") for path in (ROOT / folder).rglob("*.*"))
    orphans = [path.relative_to(ROOT) for path in found if path.relative_to(ROOT) not in files]
    if check and (stale or orphans):
        sys.exit(f"out of date: {', '.join(map(str, [*stale, *orphans]))}; run `make generate`")
    _write(ROOT, stale)
    for path in orphans:
        (ROOT / path).unlink()


if __name__ == "__main__":
    main()
