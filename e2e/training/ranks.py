"""Runs a real process for each of a job's pods, as a kubelet would, with that pod's own token."""

import asyncio
import os
import re
import shutil
import subprocess
from pathlib import Path
from urllib.parse import urlsplit

import yaml

from tests.support.cluster import ROOT
from tutti.model import names
from tutti.model.placement import attempt_of
from tutti.model.resources import PODS
from tutti.sandbox.behaviour import index_of
from tutti.sandbox.processes import free_ports, loopback_environment


class Ranks:
    def __init__(self, cluster, job, framework, folder):
        self._cluster, self._job, self._framework, self._folder = cluster, job, framework, folder
        self.checkpoints = folder / "checkpoints"
        self.processes = {}
        """By attempt and rank."""
        self._by_uid, self._ports = {}, {}

    def log(self, attempt, rank):
        return self._folder / f"{attempt}-{rank}.log"

    def steps(self, attempt, rank=0):
        log = self.log(attempt, rank)
        return [
            int(step) for step in re.findall(r"^step (\d+)$", log.read_text() if log.exists() else "", re.M)
        ]

    async def pods(self):
        return await self._cluster.items(PODS, labelSelector=f"{names.POD_GROUP}={self._job}")

    async def run(self):
        try:
            while True:
                pods = [pod for pod in await self.pods() if pod["status"]["phase"] == "Running"]
                live = {p["metadata"]["uid"]: p for p in pods if "deletionTimestamp" not in p["metadata"]}
                for uid in self._by_uid.keys() - live.keys():
                    self._kill(uid)
                for uid in live.keys() - self._by_uid.keys():
                    self._by_uid[uid] = await self._start(live[uid])
                await asyncio.sleep(0.3)
        finally:
            for uid in list(self._by_uid):
                self._kill(uid)

    def _kill(self, uid):
        process = self._by_uid.pop(uid)
        process.kill()
        process.wait()

    async def _start(self, pod):
        attempt, rank = attempt_of(pod["metadata"]["annotations"][names.PLACEMENT]), index_of(pod)
        kubeconfig = await self._cluster.sandbox.service_account_kubeconfig(
            self._cluster.namespace, "default", pod
        )
        config, account = yaml.safe_load(kubeconfig.read_text()), self._folder / pod["metadata"]["name"]
        server = config["clusters"][0]["cluster"]
        account.mkdir()
        (account / "token").write_text(config["users"][0]["user"]["token"])
        shutil.copy(kubeconfig.parent / server["certificate-authority"], account / "ca.crt")
        address = urlsplit(server["server"])
        variables = {
            "KUBERNETES_SERVICE_HOST": address.hostname,
            "KUBERNETES_SERVICE_PORT": address.port,
            "MASTER_ADDR": "127.0.0.1",
            "MASTER_PORT": self._ports.setdefault(attempt, free_ports(1)[0]),
            "GLOO_SOCKET_IFNAME": "lo",
            "WORLD_SIZE": 2,
            "RANK": rank,
            "NODE_RANK": rank,
            "LOCAL_RANK": 0,
            "OMP_NUM_THREADS": 1,
            "HF_HUB_OFFLINE": 1,
            "PYTHONPATH": ROOT / "operator",
        }
        env = loopback_environment() | {key: str(value) for key, value in variables.items()}
        python, script = os.environ["TRAINING_PYTHON"], Path(__file__).with_name("train.py")
        with self.log(attempt, rank).open("w") as log:
            command = [python, script, self._framework, self.checkpoints, account]
            self.processes[attempt, rank] = subprocess.Popen(command, env=env, stdout=log, stderr=log)
        return self.processes[attempt, rank]
