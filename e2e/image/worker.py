"""One rank of a job that gets nowhere unless all its ranks meet. They add up their ranks over TCP."""

import json
import os
import signal
import socket
import ssl
import sys
import time
import urllib.request
from pathlib import Path

from tutti import progress

PORT = 29500
ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
JOB, SIZE, SECONDS = sys.argv[1], int(sys.argv[2]), float(sys.argv[3])
RANK = int(os.environ["JOB_COMPLETION_INDEX"])


def address_of_rank_zero():
    """From the API, as the test node has no DNS."""
    selector = f"batch.kubernetes.io/job-name={JOB},batch.kubernetes.io/job-completion-index=0"
    pods = f"api/v1/namespaces/{(ACCOUNT / 'namespace').read_text()}/pods?labelSelector={selector}"
    request = urllib.request.Request(
        f"https://{os.environ['KUBERNETES_SERVICE_HOST']}/{pods}",
        headers={"Authorization": f"Bearer {(ACCOUNT / 'token').read_text()}"},
    )
    tls = ssl.create_default_context(cafile=ACCOUNT / "ca.crt")
    with urllib.request.urlopen(request, context=tls) as response:
        return json.load(response)["items"][0]["status"]["podIP"]


def lead():
    server = socket.create_server(("", PORT))
    peers = [server.accept()[0] for _ in range(SIZE - 1)]
    total = sum(peer.recv(1)[0] for peer in peers)
    for peer in peers:
        peer.sendall(bytes([total]))
    return total


def follow():
    while True:
        try:
            with socket.create_connection((address_of_rank_zero(), PORT)) as connection:
                connection.sendall(bytes([RANK]))
                return connection.recv(1)[0]
        except (OSError, LookupError):
            time.sleep(0.5)


signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))
print(f"the ranks add up to {follow() if RANK else lead()}")
while not progress.rendezvous():
    time.sleep(0.5)
time.sleep(SECONDS)
