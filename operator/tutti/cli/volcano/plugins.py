"""What Volcano's job plugins give the pods, as plain objects, volumes and environment variables."""

import base64
import json
import re
from dataclasses import dataclass

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from tutti.cli.volcano import api
from tutti.cli.volcano.groups import is_true
from tutti.cli.volcano.source import Source
from tutti.cli.volcano.templates import add, add_volume, containers
from tutti.model import names
from tutti.model.raw import Json

INDEX_FIELD = "metadata.annotations['batch.kubernetes.io/job-completion-index']"
HOSTS_PATH = "/etc/volcano"
MAX_OBJECT_BYTES = 1_000_000
# `kubectl apply` copies an object into one of its annotations, which hold 256 KiB.
MAX_APPLIED_BYTES = 250_000
_ROOT_SSH = "/root/.ssh"
_FLAGS: dict[str, dict[str, str]] = {
    "env": {},
    "svc": {"publish-not-ready-addresses": "false", "disable-network-policy": "false"},
    "ssh": {"ssh-key-file-path": _ROOT_SSH, "ssh-private-key": "", "ssh-public-key": ""},
    "mpi": {"master": "master", "worker": "worker", "port": "22"},
    "pytorch": {"master": "master", "worker": "worker", "port": "23456"},
    "tensorflow": {
        "ps": "ps",
        "worker": "worker",
        "chief": "chief",
        "evaluator": "evaluator",
        "port": "2222",
    },
}
_IMPLIED = {"mpi": ("svc", "ssh"), "pytorch": ("svc",), "tensorflow": ("svc",), "ray": ("svc",)}
_FLAG = re.compile(r"--?([^=]+)(?:=(.*))?", re.DOTALL)


@dataclass(frozen=True)
class Replicas:
    """The pods of one Job: all of a task, or only the one with `index`."""

    task: api.Task
    index: int | None
    spec: Json

    def index_variable(self, name: str) -> Json:
        if self.index is None:
            return {"name": name, "valueFrom": {"fieldRef": {"fieldPath": INDEX_FIELD}}}
        return {"name": name, "value": str(self.index)}


def variable_stem(task_name: str) -> str:
    return task_name.replace("-", "_")


class Plugins:
    def __init__(self, source: Source, job: api.JobSpec) -> None:
        self._source, self._name = source, source.name
        self._tasks = {task.name: task for task in job.tasks}
        self._labels = {names.POD_GROUP: source.name}
        wanted = {needed: None for name in job.plugins for needed in _IMPLIED.get(name, ())} | job.plugins
        self._flags = {name: self._parse(name, wanted[name] or []) for name in _FLAGS if name in wanted}
        for name in wanted:
            if name not in _FLAGS:
                source.drop(f"the plugin {name}", "add to the pod templates what it would have set")

    @property
    def dns_shows_readiness(self) -> bool:
        return "svc" in self._flags and not is_true(self._flags["svc"]["publish-not-ready-addresses"])

    def differs_by_pod(self, task: api.Task) -> bool:
        """Whether a task's pods need what an Indexed Job cannot give: a host name, or their index plus
        one."""
        ranked = "pytorch" in self._flags and task.name == self._flags["pytorch"]["worker"]
        return ranked or bool(task.template["spec"].get("hostname"))

    def objects(self) -> list[Json]:
        made = self._service_objects() if "svc" in self._flags else []
        made += [self._ssh_secret()] if "ssh" in self._flags else []
        for each in made:
            if (size := len(json.dumps(each))) > MAX_OBJECT_BYTES:
                self._source.refuse(
                    f"the list of its hosts does not fit into a {each['kind']}", "shorten names"
                )
            if size > MAX_APPLIED_BYTES:
                self._source.remark(
                    f"its {each['kind']} is so large that it needs `kubectl apply --server-side`"
                )
        return made

    def apply(self, pods: Replicas) -> None:
        steps = {
            "env": self._env,
            "svc": self._svc,
            "ssh": self._ssh,
            "mpi": self._mpi,
            "pytorch": self._pytorch,
            "tensorflow": self._tensorflow,
        }
        for name, flags in self._flags.items():
            steps[name](pods, flags)

    def _parse(self, plugin: str, arguments: list[str]) -> dict[str, str]:
        """A plugin's arguments, read as Go's flags: one or two hyphens, and `=` or a space before the
        value."""
        defaults, rest = _FLAGS[plugin], list(arguments)
        flags = dict(defaults)
        while rest:
            match = _FLAG.fullmatch(argument := rest.pop(0))
            if not match or match[1] not in defaults:
                self._source.drop(f"the argument {argument.partition('=')[0][:60]} of the plugin {plugin}")
            elif match[2] is not None:
                flags[match[1]] = match[2]
            else:
                flags[match[1]] = "true" if defaults[match[1]] == "false" else rest.pop(0) if rest else ""
        if "port" in flags and not (
            re.fullmatch("[0-9]{1,5}", flags["port"]) and 0 < int(flags["port"]) < 2**16
        ):
            self._source.refuse(f"--port of the plugin {plugin} is {flags['port'][:20]!r}", "use 1 to 65535")
        return flags

    def _hosts(self, task_name: str) -> list[str]:
        if (task := self._tasks.get(task_name)) is None:
            return []
        spec = task.template["spec"]
        hosts = (
            spec.get("hostname") or f"{self._name}-{task.name}-{index}" for index in range(task.replicas)
        )
        return [f"{host}.{spec.get('subdomain') or self._name}" for host in dict.fromkeys(hosts)]

    def _host_variables(self) -> dict[str, str]:
        variables: dict[str, str] = {}
        for name in self._tasks:
            stem, hosts = variable_stem(name).upper(), self._hosts(name)
            variables |= {f"VC_{stem}_HOSTS": ",".join(hosts), f"VC_{stem}_NUM": str(len(hosts))}
        return variables

    def _service_objects(self) -> list[Json]:
        make, name, flags = self._source.manifest, self._name, self._flags["svc"]
        if not name[0].isalpha():
            self._source.refuse("the plugin svc needs a Service of this name", "begin the name with a letter")
        files = {f"{variable_stem(task)}.host": "\n".join(self._hosts(task)) for task in self._tasks}
        service: Json = {"clusterIP": "None", "selector": self._labels}
        if is_true(flags["publish-not-ready-addresses"]):
            service["publishNotReadyAddresses"] = True
        made = [
            make("v1", "ConfigMap", f"{name}-svc", self._labels, data=files | self._host_variables()),
            make("v1", "Service", name, self._labels, spec=service),
        ]
        if not is_true(flags["disable-network-policy"]):
            members = {"podSelector": {"matchLabels": self._labels}}
            policy = {**members, "policyTypes": ["Ingress"], "ingress": [{"from": [members]}]}
            made.append(make("networking.k8s.io/v1", "NetworkPolicy", name, self._labels, spec=policy))
        return made

    def _ssh_secret(self) -> Json:
        private, public = self._flags["ssh"]["ssh-private-key"], self._flags["ssh"]["ssh-public-key"]
        if not private:
            private, public = _new_key_pair()
        self._source.remark(
            f"the Secret {self._name}-ssh holds a private key; keep it out of version control"
        )
        settings = ["StrictHostKeyChecking no", "UserKnownHostsFile /dev/null"]
        for host in (host for task in self._tasks for host in self._hosts(task)):
            settings += [f"Host {host.partition('.')[0]}", f"  HostName {host}"]
        files = {"id_rsa": private, "id_rsa.pub": public, "authorized_keys": public}
        files["config"] = "\n".join(settings) + "\n"
        data = {
            name: base64.b64encode(text.encode(errors="replace")).decode() for name, text in files.items()
        }
        return self._source.manifest("v1", "Secret", f"{self._name}-ssh", self._labels, data=data)

    def _from_hosts(self, name: str, key: str) -> Json:
        return {"name": name, "valueFrom": {"configMapKeyRef": {"name": f"{self._name}-svc", "key": key}}}

    def _env(self, pods: Replicas, _: dict[str, str]) -> None:
        for container in containers(pods.spec):
            add(container, "env", *map(pods.index_variable, ("VK_TASK_INDEX", "VC_TASK_INDEX")))

    def _svc(self, pods: Replicas, _: dict[str, str]) -> None:
        pods.spec["subdomain"] = pods.spec.get("subdomain") or self._name
        volume = add_volume(pods.spec, "job-hosts", configMap={"name": f"{self._name}-svc"})
        keys = [
            f"VC_{variable_stem(task).upper()}_{part}" for task in self._tasks for part in ("HOSTS", "NUM")
        ]
        for container in containers(pods.spec):
            add(container, "env", *(self._from_hosts(key, key) for key in keys))
            add(container, "volumeMounts", {"name": volume, "mountPath": HOSTS_PATH})

    def _ssh(self, pods: Replicas, flags: dict[str, str]) -> None:
        path = flags["ssh-key-file-path"]
        # Mounted as a subPath, the folder is not world-writable, which sshd would refuse.
        items = [
            {"key": key, "path": f".ssh/{key}"}
            for key in ("id_rsa", "id_rsa.pub", "authorized_keys", "config")
        ]
        mode = 0o600 if path == _ROOT_SSH else 0o644
        secret = {"secretName": f"{self._name}-ssh", "items": items, "defaultMode": mode}
        volume = add_volume(pods.spec, "job-ssh", secret=secret)
        for container in containers(pods.spec):
            add(container, "volumeMounts", {"name": volume, "mountPath": path, "subPath": ".ssh"})

    def _mpi(self, pods: Replicas, flags: dict[str, str]) -> None:
        _open_port(pods.spec, int(flags["port"]))
        if self._has_tasks("mpi", flags["master"], flags["worker"]) and pods.task.name == flags["master"]:
            hosts = self._from_hosts("MPI_HOST", f"VC_{variable_stem(flags['worker']).upper()}_HOSTS")
            for container in containers(pods.spec):
                add(container, "env", hosts)

    def _pytorch(self, pods: Replicas, flags: dict[str, str]) -> None:
        if not self._has_tasks("pytorch", flags["master"]):
            return
        _open_port(pods.spec, int(flags["port"]))
        size = sum(
            task.replicas for name, task in self._tasks.items() if name in (flags["master"], flags["worker"])
        )
        values = {
            "MASTER_ADDR": self._hosts(flags["master"])[0],
            "MASTER_PORT": flags["port"],
            "WORLD_SIZE": size,
        }
        if pods.task.name == flags["worker"] and pods.index is not None:
            values["RANK"] = pods.index + 1
        elif pods.task.name == flags["master"]:
            values["RANK"] = 0
        for container in containers(pods.spec, init=False):
            add(container, "env", *({"name": name, "value": str(value)} for name, value in values.items()))

    def _tensorflow(self, pods: Replicas, flags: dict[str, str]) -> None:
        if sum(task.replicas for task in self._tasks.values()) == 1:
            return
        kinds = {flags[kind]: kind for kind in ("ps", "worker", "chief", "evaluator")}
        cluster = {
            kind: [f"{host}:{flags['port']}" for host in self._hosts(name)] for name, kind in kinds.items()
        }
        # The kubelet expands $(NAME) from the variables before it.
        kind = json.dumps(kinds.get(pods.task.name, pods.task.name))
        members = json.dumps({kind: hosts for kind, hosts in cluster.items() if hosts})
        config = f'{{"cluster": {members}, "task": {{"type": {kind}, "index": $(TF_TASK_INDEX)}}}}'
        for container in containers(pods.spec, init=False):
            add(
                container, "env", pods.index_variable("TF_TASK_INDEX"), {"name": "TF_CONFIG", "value": config}
            )

    def _has_tasks(self, plugin: str, *wanted: str) -> bool:
        absent = [name for name in wanted if name not in self._tasks or not self._tasks[name].replicas]
        if absent:
            self._source.remark(f"the plugin {plugin} sets no variables, as there is no task {absent[0]}")
        return not absent


def _open_port(spec: Json, port: int) -> None:
    declared = (entry.get("containerPort") for each in containers(spec) for entry in each.get("ports") or ())
    if port not in declared:
        add(spec["containers"][0], "ports", {"containerPort": port})


def _new_key_pair() -> tuple[str, str]:
    key = rsa.generate_private_key(public_exponent=65537, key_size=3072)
    private = key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.OpenSSH, serialization.NoEncryption()
    )
    public = key.public_key().public_bytes(serialization.Encoding.OpenSSH, serialization.PublicFormat.OpenSSH)
    return private.decode(), public.decode() + "\n"
