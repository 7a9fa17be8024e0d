"""`dependsOn`, as an init container: a pod's name appears in the headless Service's DNS once it is ready."""

import copy
from posixpath import basename

from tutti.cli.volcano import api
from tutti.cli.volcano.plugins import HOSTS_PATH, Plugins, Replicas, variable_stem
from tutti.cli.volcano.source import Source, without_empty
from tutti.cli.volcano.templates import containers, unused_name
from tutti.model.raw import Json

# A pod that has already succeeded has no DNS name either, so the wait must end.
WAIT_SECONDS = 300
_SHELLS = ("sh", "bash", "ash", "dash")
_SCRIPT = """command -v getent > /dev/null || exit 0
left={seconds}
for host in {hosts}; do
  until getent hosts "$host" > /dev/null || [ "$left" -le 0 ]; do left=$((left - 1)); sleep 1; done
done
"""


def wait_for_dependencies(source: Source, job: api.JobSpec, plugins: Plugins, pods: Replicas) -> None:
    depends_on, what = pods.task.depends_on, f"dependsOn of the task {pods.task.name}"
    if not depends_on.name:
        return
    tasks = {task.name: task for task in job.tasks}
    for name in depends_on.name:
        if name not in tasks or name == pods.task.name:
            source.refuse(f"{what} names {name[:63]!r}, which is not another of its tasks")
    main = pods.spec["containers"][0]
    shell = str((main.get("command") or [""])[0])
    any_of_several = depends_on.iteration == "any" and len(depends_on.name) > 1
    if basename(shell) not in _SHELLS or any_of_several or not plugins.dns_shows_readiness:
        source.drop(what, "its pods start together with the others, and must wait for them by themselves")
        return
    lists = (f"$(head -n {tasks[n].minimum} {HOSTS_PATH}/{variable_stem(n)}.host)" for n in depends_on.name)
    waiter = {
        "name": unused_name("wait-for-tasks", containers(pods.spec)),
        **{key: copy.deepcopy(main.get(key)) for key in ("image", "imagePullPolicy", "securityContext")},
        "command": [shell, "-c", _SCRIPT.format(seconds=WAIT_SECONDS, hosts=" ".join(lists))],
        "resources": _plain_resources(main.get("resources") or {}),
    }
    pods.spec["initContainers"] = [without_empty(waiter), *(pods.spec.get("initContainers") or ())]
    source.remark(f"{what} becomes an init container, which waits {WAIT_SECONDS} s at most and needs getent")


def _plain_resources(resources: Json) -> Json:
    """The main container's CPU and memory, so that quotas and the pod's QoS class are as before."""
    stated = {key: resources[key] for key in ("requests", "limits") if isinstance(resources.get(key), dict)}
    return without_empty(
        {
            key: {name: amounts[name] for name in ("cpu", "memory") if name in amounts}
            for key, amounts in stated.items()
        }
    )
