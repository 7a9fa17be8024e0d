"""The four programs of a control plane: how each is configured, started and restarted."""

import json
import platform
import secrets
import ssl
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

import aiohttp

from tutti.model.version import KubernetesVersion
from tutti.sandbox.credentials import Authority, key_pem, new_key
from tutti.sandbox.processes import Program, Workspace, free_ports, loopback_environment, retrying_ports

ALL_DRA_GATES = dict.fromkeys(
    (
        "DRAAdminAccess",
        "DRAConsumableCapacity",
        "DRADeviceBindingConditions",
        "DRADeviceTaints",
        "DRAExtendedResource",
        "DRAPartitionableDevices",
        "DRAPrioritizedList",
        "DRAResourceClaimDeviceStatus",
    ),
    True,
)
# These expect real kubelets, a pod network or a cloud.
IDLE_CONTROLLERS = ("nodelifecycle", "nodeipam", "route", "service", "cloud-node-lifecycle", "ttl")


@dataclass(frozen=True)
class Options:
    feature_gates: Mapping[str, bool] = field(default_factory=dict)
    """Given to the API server, the controller manager and the scheduler."""
    runtime_config: Mapping[str, bool] = field(default_factory=dict)
    dra: bool = True
    """False gives a cluster without `resource.k8s.io`."""
    scheduler_qps: int = 1000
    """kube-scheduler's own default is 50."""
    api_server_flags: tuple[str, ...] = ()

    def for_version(self, version: KubernetesVersion) -> "Options":
        """Adds what DeviceTaintRules need in the versions where `DRADeviceTaints` does not bring them."""
        if not self.feature_gates.get("DRADeviceTaints") or version.minor not in (35, 36):
            return self
        api = {"resource.k8s.io/v1beta2": True} if version.minor == 36 else {}
        return replace(
            self,
            feature_gates={"DRADeviceTaintRules": True, **self.feature_gates},
            runtime_config={**api, **self.runtime_config},
        )

    def gate_flags(self) -> list[str]:
        implied = {} if self.dra else {"DynamicResourceAllocation": False}
        return _switches("--feature-gates", {**implied, **self.feature_gates})

    def api_flags(self) -> list[str]:
        implied = {} if self.dra else {"resource.k8s.io/v1": False}
        if self.feature_gates.get("DRADeviceTaints"):
            # The scheduler never becomes ready if it cannot list DeviceTaintRules.
            implied["resource.k8s.io/v1alpha3"] = True
        switches = _switches("--runtime-config", {**implied, **self.runtime_config})
        return [*self.gate_flags(), *switches, *self.api_server_flags]


def _switches(flag: str, values: Mapping[str, bool]) -> list[str]:
    return [f"{flag}={name}={str(on).lower()}" for name, on in values.items()]


class ControlPlane:
    def __init__(self, workspace: Workspace, binaries: Path, options: Options) -> None:
        self.authority = Authority(workspace.folder / "ca.crt")
        self.admin = {"token": secrets.token_urlsafe(32)}
        self.programs: dict[str, Program] = {}
        """The latest run of each program, by name."""
        self._workspace, self._binaries, self._options = workspace, binaries, options
        self._api_port = self._etcd_port = 0

        certificate, key = self.authority.issue("tutti-sandbox", server=True)
        for name, content in {
            "tls.crt": certificate,
            "tls.key": key,
            "service-accounts.key": key_pem(new_key()),
            "tokens.csv": f"{self.admin['token']},admin,admin,system:masters\n".encode(),
        }.items():
            (workspace.folder / name).write_bytes(content)
        self._tls = ssl.create_default_context(cadata=self.authority.certificate.decode())
        self._etcd_tls = ssl.create_default_context(cadata=self.authority.certificate.decode())
        self._etcd_tls.load_cert_chain(workspace.folder / "tls.crt", workspace.folder / "tls.key")

    @property
    def server(self) -> str:
        return f"https://127.0.0.1:{self._api_port}"

    def write_kubeconfig(self, name: str, user: dict[str, str], namespace: str = "default") -> Path:
        return self.authority.write_kubeconfig(self._workspace.folder / name, self.server, user, namespace)

    async def start_api(self) -> None:
        async def on_new_port() -> None:
            (self._api_port,) = free_ports(1)
            await self.start_api_server()

        await retrying_ports(self._start_etcd)
        await retrying_ports(on_new_port)

    async def adapt_to(self, version: KubernetesVersion) -> None:
        """Call it before the other programs start. A program refuses a feature gate that it does not know."""
        if (options := self._options.for_version(version)) != self._options:
            self._options = options
            await self.restart_api_server()

    async def _start_etcd(self) -> None:
        self._etcd_port, peer_port = free_ports(2)
        url, peer = f"https://127.0.0.1:{self._etcd_port}", f"https://127.0.0.1:{peer_port}"
        # Loopback is open to the machine's other users, so both ports demand a certificate.
        tls = ("cert-file=tls.crt", "key-file=tls.key", "trusted-ca-file=ca.crt", "client-cert-auth")
        program = self._spawn(
            "etcd",
            "--data-dir=etcd",
            "--unsafe-no-fsync",
            # A lone member waits out one election before it serves.
            "--heartbeat-interval=20",
            "--election-timeout=100",
            f"--listen-client-urls={url}",
            f"--advertise-client-urls={url}",
            f"--listen-peer-urls={peer}",
            f"--initial-advertise-peer-urls={peer}",
            f"--initial-cluster=default={peer}",
            *(f"--{side}{flag}" for side in ("", "peer-") for flag in tls),
        )
        await program.wait_until(lambda: answers(f"{url}/health", self._etcd_tls))

    async def start_api_server(self) -> None:
        """Start the API server, or kill it and start it again at the same address."""
        program = self._spawn(
            "kube-apiserver",
            f"--etcd-servers=https://127.0.0.1:{self._etcd_port}",
            "--etcd-cafile=ca.crt",
            "--etcd-certfile=tls.crt",
            "--etcd-keyfile=tls.key",
            *_serving(self._api_port),
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            "--service-cluster-ip-range=10.96.0.0/16",
            "--client-ca-file=ca.crt",
            "--token-auth-file=tokens.csv",
            "--authorization-mode=RBAC",
            "--service-account-issuer=https://kubernetes.default.svc",
            "--service-account-key-file=service-accounts.key",
            "--service-account-signing-key-file=service-accounts.key",
            "--allow-privileged",
            # It taints each new node until the node lifecycle controller, which is off, has seen it.
            "--disable-admission-plugins=TaintNodesByCondition",
            *self._options.api_flags(),
        )
        await program.wait_until(lambda: answers(f"{self.server}/readyz", self._tls))

    async def restart_api_server(self) -> None:
        await self.start_api_server()

    async def restart_controller_manager(self) -> None:
        """(Re)start the controller manager. Its garbage collector then knows new CRDs at once, not in 30
        s."""
        self._spawn(
            "kube-controller-manager",
            f"--kubeconfig={self._identity('kube-controller-manager')}",
            "--use-service-account-credentials",
            "--root-ca-file=ca.crt",
            "--secure-port=0",
            "--leader-elect=false",
            # Streaming lists need a newer etcd than conda-forge has; each informer would log an error.
            "--feature-gates=WatchListClient=false",
            "--kube-api-qps=1000",
            "--kube-api-burst=2000",
            "--controllers=*," + ",".join(f"-{name}" for name in IDLE_CONTROLLERS),
            *self._options.gate_flags(),
        )

    async def restart_scheduler(self) -> None:
        """(Re)start the scheduler, and wait until it has read the cluster."""
        qps = self._options.scheduler_qps
        connection = {"kubeconfig": str(self._identity("kube-scheduler")), "qps": qps, "burst": 2 * qps}
        config = {
            "apiVersion": "kubescheduler.config.k8s.io/v1",
            "kind": "KubeSchedulerConfiguration",
            "leaderElection": {"leaderElect": False},
            "clientConnection": connection,
        }
        (self._workspace.folder / "scheduler.json").write_text(json.dumps(config))

        async def on_new_port() -> None:
            (port,) = free_ports(1)
            flags = ["--config=scheduler.json", *_serving(port), *self._options.gate_flags()]
            program = self._spawn("kube-scheduler", *flags)
            await program.wait_until(lambda: answers(f"https://127.0.0.1:{port}/readyz", self._tls))

        await retrying_ports(on_new_port)

    def _identity(self, component: str) -> Path:
        return self.write_kubeconfig(f"{component}.kubeconfig", self.authority.user(f"system:{component}"))

    def _spawn(self, name: str, *flags: str) -> Program:
        if name in self.programs:
            self.programs[name].kill()
        environment = loopback_environment(**_etcd_architecture())
        self.programs[name] = self._workspace.spawn(name, self._binaries / name, *flags, env=environment)
        return self.programs[name]


def _serving(port: int) -> list[str]:
    return [
        "--bind-address=127.0.0.1",
        f"--secure-port={port}",
        "--tls-cert-file=tls.crt",
        "--tls-private-key-file=tls.key",
    ]


def _etcd_architecture() -> dict[str, str]:
    """The environment that lets etcd 3.4 start on Arm."""
    return {"ETCD_UNSUPPORTED_ARCH": "arm64"} if platform.machine() in ("aarch64", "arm64") else {}


async def answers(url: str, tls: ssl.SSLContext | bool = True) -> bool:
    """Whether a health endpoint says yes."""
    try:
        async with (
            aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(total=3)) as session,
            session.get(url, ssl=tls) as response,
        ):
            return response.status == 200
    except (aiohttp.ClientError, TimeoutError):
        return False
