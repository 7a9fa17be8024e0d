"""The scenario on one real node without Docker: containerd and a kubelet inside isolate.sh."""

import asyncio
import json
import os
import shutil
import sys
import tempfile
from pathlib import Path

from e2e import buildah, scenario
from e2e.shell import ROOT, run
from tests.support.relay import Relay
from tutti.runtime.webhooks import tls
from tutti.sandbox.binaries import find_or_fetch
from tutti.sandbox.errors import SandboxError
from tutti.sandbox.plane import ControlPlane, Options
from tutti.sandbox.processes import Workspace, loopback_environment

PACKAGES = "buildah runc containerd containernetworking-plugins busybox-static iproute2"
NODE_IP, API_SERVICE_IP, POD_NETWORK = "10.200.0.1", "10.96.0.1", "10.244.0.0/24"
SOCKET = "/run/containerd/containerd.sock"
CTR = ("ctr", "--address", SOCKET)
CONTAINERD = f"""version = 2
disabled_plugins = ["io.containerd.internal.v1.opt"]
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{buildah.PAUSE_IMAGE}"
restrict_oom_score_adj = true
disable_apparmor = true
cni = {{ bin_dir = "/usr/lib/cni", conf_dir = "/run/cni-conf" }}
"""
BRIDGE = {"type": "bridge", "isDefaultGateway": True, "ipam": {"type": "host-local", "subnet": POD_NETWORK}}
KUBELET = {
    "apiVersion": "kubelet.config.k8s.io/v1beta1",
    "kind": "KubeletConfiguration",
    "address": NODE_IP,
    "authentication": {"x509": {"clientCAFile": "ca.crt"}},
    "authorization": {"mode": "AlwaysAllow"},
    "containerRuntimeEndpoint": f"unix://{SOCKET}",
    "cgroupDriver": "cgroupfs",
    "enforceNodeAllocatable": [],
    "evictionHard": {"memory.available": "0%"},
    "failSwapOn": False,
    "imageGCHighThresholdPercent": 100,
    "makeIPTablesUtilChains": False,
    "oomScoreAdj": 0,
    "resolvConf": "",
    "volumePluginDir": "/var/lib/kubelet/volume-plugins",
}


async def main() -> None:
    programs = ("buildah", "runc", "containerd", "ctr", "ip", "/bin/busybox", "/usr/lib/cni/bridge")
    if os.geteuid() or not Path("/sys/fs/cgroup/memory").is_dir() or not all(map(shutil.which, programs)):
        raise SandboxError(f"this needs Docker and kind; or root, cgroup v1 and Debian's {PACKAGES}")
    await find_or_fetch()
    with tempfile.TemporaryDirectory(prefix="tutti-e2e-", dir="/tmp") as folder:
        print("Building the images", flush=True)
        await buildah.build(Path(folder))
        inside = ("bash", ROOT / "e2e/isolate.sh", sys.executable, "-u", "-m", "e2e.node", folder)
        process = await asyncio.create_subprocess_exec(*inside, env=loopback_environment(TMPDIR=folder))
        if await process.wait():
            raise SandboxError("the scenario failed")


async def _inside(images: Path) -> None:
    print("Starting the node")
    for address in (NODE_IP, API_SERVICE_IP):
        await run("ip", "address", "add", address, "dev", "lo")
    programs, workspace = await find_or_fetch(), Workspace()
    plane = await _start_plane(workspace, programs)
    kubeconfig = plane.write_kubeconfig("kubeconfig", plane.admin)
    await _start_node(workspace, programs, kubeconfig, images)
    # There is no kube-proxy. Pods need only this Service, and the API server goes straight to endpoints.
    async with Relay(API_SERVICE_IP, 443, lambda: [(API_SERVICE_IP, plane.server.rpartition(":")[2])]):
        try:
            await scenario.play(programs, kubeconfig, CTR)
        except Exception:
            print(
                "The kubelet's last words:",
                *(workspace.folder / "kubelet.log").read_text().splitlines()[-15:],
                sep="\n",
            )
            raise


async def _start_plane(workspace: Workspace, programs: Path) -> ControlPlane:
    flags = (
        # Every address here is in this run's own network namespace.
        "--bind-address=0.0.0.0",
        f"--tls-sni-cert-key=service.crt,service.key:{API_SERVICE_IP}",
        "--enable-aggregator-routing",
        "--kubelet-preferred-address-types=InternalIP",
        "--kubelet-client-certificate=tls.crt",
        "--kubelet-client-key=tls.key",
    )
    plane = ControlPlane(workspace, programs, Options(api_server_flags=flags))
    service = tls.issue(API_SERVICE_IP)
    (workspace.folder / "service.crt").write_bytes(service.certificate)
    (workspace.folder / "service.key").write_bytes(service.key)
    (workspace.folder / "ca.crt").write_bytes(plane.authority.certificate + service.certificate)
    await plane.start_api()
    await plane.restart_controller_manager()
    await plane.restart_scheduler()
    return plane


async def _start_node(workspace: Workspace, programs: Path, kubeconfig: Path, images: Path) -> None:
    async def listening() -> bool:
        return Path(SOCKET).exists()

    Path("/run/cni-conf").mkdir()
    network = {"cniVersion": "1.0.0", "name": "pods", "plugins": [BRIDGE]}
    Path("/run/cni-conf/pods.conflist").write_text(json.dumps(network))
    (workspace.folder / "containerd.toml").write_text(CONTAINERD)
    await workspace.spawn("containerd", "containerd", "--config", "containerd.toml").wait_until(listening)
    for archive in images.glob("*.tar"):
        await run(*CTR, "--namespace", "k8s.io", "images", "import", archive)
    (workspace.folder / "kubelet.json").write_text(json.dumps(KUBELET))
    flags = ("--config=kubelet.json", f"--kubeconfig={kubeconfig}", f"--node-ip={NODE_IP}")
    workspace.spawn("kubelet", programs / "kubelet", *flags)


if __name__ == "__main__":
    if os.getppid() != 1 or os.uname().nodename != "e2e":
        sys.exit("error: this starts a kubelet, so it runs only inside isolate.sh; use `make e2e`")
    asyncio.run(_inside(Path(sys.argv[1])))
