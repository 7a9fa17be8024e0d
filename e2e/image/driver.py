"""A DRA driver for made-up devices. It prints one JSON line for each device that it prepares or lets go."""

import asyncio
import json
import os
import sys
from pathlib import Path

import grpc

from tutti.cluster.client import Client
from tutti.model.resources import CLAIMS, SLICES

NAME, COUNT, NODE = sys.argv[1], int(sys.argv[2]), os.environ["NODE"]
SOCKET = Path(f"/var/lib/kubelet/plugins_registry/{NAME}.sock")
registration, registration_services = grpc.protos_and_services("registration.proto")
dra, dra_services = grpc.protos_and_services("dra.proto")


class Driver:
    def __init__(self, client):
        self.client = client
        self.holders = {}

    async def GetInfo(self, request, context):
        return registration.Info(type="DRAPlugin", name=NAME, supported_versions=["v1.DRAPlugin"])

    async def NotifyRegistrationStatus(self, request, context):
        # Only now, because the kubelet deletes the slices of a driver that it does not know.
        if request.registered:
            pool = {"name": NODE, "generation": 1, "resourceSliceCount": 1}
            devices = [{"name": f"gpu-{index}"} for index in range(COUNT)]
            spec = {"driver": NAME, "nodeName": NODE, "pool": pool, "devices": devices}
            kind = {"apiVersion": SLICES.api_version, "kind": SLICES.kind}
            await self.client.apply(SLICES, {**kind, "metadata": {"name": NODE}, "spec": spec})
        else:
            print(request.error, file=sys.stderr)
        return registration.Nothing()

    async def NodePrepareResources(self, request, context):
        return dra.Prepared(claims={claim.uid: await self._prepare(claim) for claim in request.claims})

    async def NodeUnprepareResources(self, request, context):
        done = {claim.uid: dra.Unprepared.Result() for claim in request.claims}
        for device, uid in list(self.holders.items()):
            if uid in done:
                del self.holders[device]
                print(json.dumps({"did": "unprepare", "device": device}))
        return dra.Unprepared(claims=done)

    async def _prepare(self, claim):
        stored = await self.client.call("GET", CLAIMS.path(claim.namespace, claim.name))
        allocation, devices = stored["status"]["allocation"]["devices"], []
        for result in allocation["results"]:
            device = result["device"]
            if self.holders.setdefault(device, claim.uid) != claim.uid:
                print(json.dumps({"did": "refuse", "device": device, "claim": claim.name}))
                return dra.Prepared.Result(error=f"{device} is prepared for another claim")
            config = [entry["opaque"]["parameters"] for entry in allocation.get("config", ())]
            print(json.dumps({"did": "prepare", "device": device, "claim": claim.name, "config": config}))
            devices.append(dra.Device(request_names=[result["request"]], pool_name=NODE, device_name=device))
        return dra.Prepared.Result(devices=devices)


async def main():
    driver, server = Driver(await Client.connect()), grpc.aio.server()
    registration_services.add_RegistrationServicer_to_server(driver, server)
    dra_services.add_DRAPluginServicer_to_server(driver, server)
    server.add_insecure_port(f"unix://{SOCKET}")
    await server.start()
    await server.wait_for_termination()


asyncio.run(main())
