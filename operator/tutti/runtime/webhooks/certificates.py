"""An installation's certificate: shared by the replicas through a Secret, and rotated without a gap."""

import asyncio
import base64
import ssl
import time

import structlog

from tutti.cluster.client import ApiError, Client
from tutti.model.raw import Json
from tutti.model.resources import SECRETS
from tutti.runtime.webhooks import registration
from tutti.runtime.webhooks.tls import KeyPair, Tls, renewed

log = structlog.get_logger()

SECRET_NAME = "tutti-webhook-tls"
FIELDS = ("tls.crt", "tls.key", "ca.crt")
SYNC_SECONDS = 10
RETRY_SECONDS = 1


class Certificates:
    """Keeps one replica's certificate current. No leader is needed: writes to the Secret are conditional."""

    def __init__(
        self, client: Client, namespace: str, tls: Tls, external: bool, overlap: float = 3 * SYNC_SECONDS
    ) -> None:
        """With `external`, something else fills the Secret and the webhooks' `caBundle`.

        `overlap` is how long callers get to learn of a new certificate before it is served.
        """
        self.loaded = asyncio.Event()
        self._client, self._namespace, self._tls = client, namespace, tls
        self._external, self._overlap = external, overlap
        self._published = (b"", 0.0)

    async def run(self) -> None:
        problem = ""
        while True:
            try:
                await self.sync()
                problem = ""
            except (ApiError, ssl.SSLError, ValueError) as error:
                raced = isinstance(error, ApiError) and error.status == 409
                if problem != str(error) and not raced:
                    log.warning("the certificate cannot be loaded", secret=SECRET_NAME, cause=str(error))
                problem = str(error)
            await asyncio.sleep(RETRY_SECONDS if problem else SYNC_SECONDS)

    async def sync(self) -> None:
        secret = await self._client.get(SECRETS.path(self._namespace, SECRET_NAME)) or {}
        pair = KeyPair(*(base64.b64decode((secret.get("data") or {}).get(key) or "") for key in FIELDS))
        if not self._external:
            pair = await self._renew(secret, pair)
            await registration.publish_bundle(self._client, pair.bundle)
        elif not pair.certificate:
            raise ValueError("it has not been issued yet")
        self._tls.trust(pair.bundle or pair.certificate)
        if pair.certificate != self._tls.served and self._may_switch(pair):
            self._tls.serve(pair)
            log.info("serving a new certificate")
        self.loaded.set()

    async def _renew(self, secret: Json, stored: KeyPair) -> KeyPair:
        pair = renewed(stored, registration.service_host(self._namespace))
        if pair != stored:
            values = (base64.b64encode(part).decode() for part in (pair.certificate, pair.key, pair.bundle))
            version = {"resourceVersion": secret["metadata"]["resourceVersion"]} if secret else {}
            await self._client.apply(
                SECRETS,
                {
                    "apiVersion": SECRETS.api_version,
                    "kind": SECRETS.kind,
                    "metadata": {"namespace": self._namespace, "name": SECRET_NAME, **version},
                    "data": dict(zip(FIELDS, values, strict=True)),
                },
            )
        return pair

    def _may_switch(self, pair: KeyPair) -> bool:
        """Whether callers have had time to trust this certificate, or no longer trust the one in use."""
        if self._published[0] != pair.certificate:
            self._published = (pair.certificate, time.monotonic())
        still_trusted = self._tls.served and self._tls.served in pair.bundle
        return not still_trusted or time.monotonic() - self._published[1] >= self._overlap
