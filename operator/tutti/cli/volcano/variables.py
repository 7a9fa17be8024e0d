"""Finds the `$(VARIABLES)` in a pod that the kubelet will leave as they are."""

import re

from tutti.cli.volcano.source import Source
from tutti.cli.volcano.templates import containers, mappings
from tutti.model.raw import Json

# `$$` is an escaped dollar. A name in lower case is taken for a shell's command, as in `$(hostname)`.
_REFERENCE = re.compile(r"\$\$|\$\(([A-Z_][A-Z0-9_]*)\)")
_OF_SERVICE = re.compile(r".+_(SERVICE_HOST|SERVICE_PORT.*|PORT_\d+_.+)|KUBERNETES_PORT")
_OF_PLUGIN = {"env": re.compile(r"V[CK]_TASK_INDEX"), "svc": re.compile(r"VC_.+_(HOSTS|NUM)")}


def check_variables(source: Source, task: str, spec: Json, *, indexed: bool) -> None:
    for container in containers(spec):
        env = [each for each in mappings(container.get("env")) if "name" in each]
        names = [str(each["name"]) for each in env] + ["JOB_COMPLETION_INDEX"] * indexed
        # A variable's value sees only the variables before it.
        texts = [(each.get("value"), names[:position]) for position, each in enumerate(env)]
        texts.append(([container.get("command"), container.get("args")], names))
        for text, defined in texts:
            for name in filter(None, _REFERENCE.findall(str(text))):
                if name not in defined and (problem := _problem(name, names, container)):
                    source.remark(f"the task {task} uses $({name}), which stays as written: {problem}")


def _problem(name: str, names: list[str], container: Json) -> str:
    """Empty if a Service, or a ConfigMap or Secret in `envFrom`, may define the variable."""
    plugin = next((plugin for plugin, pattern in _OF_PLUGIN.items() if pattern.fullmatch(name)), None)
    if not plugin and (container.get("envFrom") or _OF_SERVICE.fullmatch(name)):
        return ""
    if name in names:
        return "it is defined only after the variable that uses it"
    return "nothing defines it" + (f"; the plugin {plugin} defines such variables" if plugin else "")
