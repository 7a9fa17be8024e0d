"""Tell Tutti how a training job is doing, from inside one of its pods.

    from tutti import progress

    progress.rendezvous()    # all ranks have joined
    progress.computing()     # the first step is done
    progress.heartbeat()     # another step is done
    progress.checkpoint()    # a checkpoint is safely stored
    progress.checkpoint_failed()
    progress.eviction_deadline()

This file needs only Python 3.8 and its standard library, so it can be copied into an image. No function
raises, or waits longer than WAIT_SECONDS. Outside a pod they do nothing.
"""

from __future__ import annotations

import base64
import calendar
import http.client
import json
import logging
import math
import os
import ssl
import sys
import threading
import time
from collections.abc import Callable

__all__ = ["checkpoint", "checkpoint_failed", "computing", "eviction_deadline", "heartbeat", "rendezvous"]

WAIT_SECONDS = 3.0
POLL_SECONDS = 5.0
HEARTBEAT_SECONDS = 60.0
_HEARTBEATS_PER_TIMEOUT = 3
_REQUEST_SECONDS = 10.0
_LONGEST_RETRY_SECONDS = 30.0
_ACCOUNT = "/var/run/secrets/kubernetes.io/serviceaccount"
_PROGRESS = "tutti.dev/progress"
_CHECKPOINTED_AT = "tutti.dev/checkpointed-at"
_CHECKPOINT_FAILED_AT = "tutti.dev/checkpoint-failed-at"
_HEARTBEAT_AT = "tutti.dev/heartbeat-at"
_NEXT_HEARTBEAT_WITHIN = "tutti.dev/next-heartbeat-within"
_HEARTBEAT_SECONDS = "tutti.dev/heartbeat-seconds"
_EVICT_AT = "tutti.dev/evict-at"
_SECONDS = "%Y-%m-%dT%H:%M:%S"

_log = logging.getLogger("tutti.progress")


def rendezvous() -> bool:
    """Report that this pod has joined the others. Returns whether the report is stored yet."""
    return _link.report(_PROGRESS, "rendezvous")


def computing() -> bool:
    """Report that this pod does useful work. Repeating it costs nothing, so it may stand in the loop."""
    return _link.report(_PROGRESS, "computing")


def checkpoint() -> bool:
    """Report that the work up to now is saved. Under an eviction notice, the pod may be stopped at once."""
    return _link.report(_CHECKPOINTED_AT, _now())


def checkpoint_failed() -> bool:
    """Report that a checkpoint could not be stored."""
    return _link.report(_CHECKPOINT_FAILED_AT, _now())


def heartbeat(next_within: float = 0) -> bool:
    """Report that the job advances. Call it from the training loop of one rank, never from a timer.

    Only the first call waits. At most one in HEARTBEAT_SECONDS is sent, or at the pace that Tutti asks for.
    Before work that may outlast the stall timeout, give its seconds as `next_within`. Returns whether
    heartbeats get through.
    """
    return _link.beat(next_within)


def eviction_deadline() -> float | None:
    """When this pod will be evicted, on the scale of `time.time()`, or None if no notice is known.

    Only the first call waits. After it, a thread looks every POLL_SECONDS, so it may stand in the loop.
    """
    return _link.deadline()


class _Refused(OSError):
    """Trying again is of no use until somebody changes something."""


def _call(patch: object = None) -> dict[str, str]:
    """Patch this pod, or only read it, and return its annotations."""
    if not os.path.exists(f"{_ACCOUNT}/token"):
        raise _Refused("the pod has no ServiceAccount token; set automountServiceAccountToken: true")
    # The kubelet replaces the token before it expires. It names the pod, which the host name may not.
    with open(f"{_ACCOUNT}/token") as file:
        token = file.read().strip()
    identity = json.loads(base64.urlsafe_b64decode(token.split(".")[1] + "=="))["kubernetes.io"]
    path = f"/api/v1/namespaces/{identity['namespace']}/pods/{identity['pod']['name']}"
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    tls.load_verify_locations(f"{_ACCOUNT}/ca.crt")
    host, port = os.environ["KUBERNETES_SERVICE_HOST"], int(os.environ.get("KUBERNETES_SERVICE_PORT", "443"))
    headers = {
        "Authorization": f"Bearer {token}",
        "Accept": "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json",
        "Content-Type": "application/merge-patch+json",
        "User-Agent": "tutti-progress",
    }
    connection = http.client.HTTPSConnection(host, port, timeout=_REQUEST_SECONDS, context=tls)
    try:
        if patch:
            connection.request("PATCH", path, json.dumps(patch), headers)
        else:
            # From the API server's cache, so that thousands of ranks put no load on etcd.
            connection.request("GET", f"{path}?resourceVersion=0", headers=headers)
        response = connection.getresponse()
        answer = json.load(response)
    finally:
        connection.close()
    if response.status != 200:
        fix = "; bind the ClusterRole tutti-progress to the pod's ServiceAccount" * (response.status == 403)
        passing = response.status == 429 or response.status >= 500
        raise (OSError if passing else _Refused)(f"{answer.get('message', response.reason)}{fix}")
    return answer["metadata"].get("annotations") or {}


class _Link:
    """One thread talks to the API server, and keeps trying: a lost report could get the job cancelled."""

    def __init__(self) -> None:
        self.problem = ""
        self.lasting = False
        self._changed = threading.Condition()
        self._wanted: dict[str, str] = {}
        self._stored: dict[str, str] = {}
        self._watching = False
        self._read = False
        self._deadline: float | None = None
        self._thread: threading.Thread | None = None
        self._pace = self._promised_pace = HEARTBEAT_SECONDS
        self._beat_at = -math.inf
        self._beat_waits = False
        self._next_within = 0.0

    def report(self, key: str, value: str) -> bool:
        with self._changed:
            if self._wanted.get(key) != value:
                self._wanted[key] = value
                self._wait(lambda: self._stored.get(key) == value)
            return self._stored.get(key) == value

    def beat(self, next_within: float) -> bool:
        with self._changed:
            waited, self._beat_waits, self._next_within = self._beat_waits, True, next_within
            if _HEARTBEAT_AT not in self._wanted:
                self._release_beat()
                self._wait(lambda: _HEARTBEAT_AT in self._stored)
            elif not waited:
                self._changed.notify_all()
            return _HEARTBEAT_AT in self._stored and not self.problem

    def _release_beat(self) -> float:
        """Have a waiting heartbeat sent if its time has come. Returns the seconds until then, if it has not.

        One that comes too soon is put off and not dropped, so Tutti never sees a longer silence than there
        was. Each says when to expect the next, in case Tutti wants a faster pace than this process knows of.
        """
        if not self._beat_waits:
            return math.inf
        early = self._beat_at + min(self._pace, self._promised_pace) - time.monotonic()
        if early > 0:
            return early
        within = max(_HEARTBEATS_PER_TIMEOUT * self._pace, self._next_within)
        self._wanted.update({_HEARTBEAT_AT: _now(), _NEXT_HEARTBEAT_WITHIN: f"{within:g}"})
        self._beat_waits, self._beat_at, self._promised_pace = False, time.monotonic(), self._pace
        return math.inf

    def deadline(self) -> float | None:
        with self._changed:
            if not self._watching:
                self._watching, self._read = True, False
                self._wait(lambda: self._read)
            return self._deadline

    def _wait(self, done: Callable[[], bool]) -> None:
        if "KUBERNETES_SERVICE_HOST" not in os.environ:
            self.problem, self.lasting = "this is not a Kubernetes pod", True
            return
        if self._thread is None:
            thread = threading.Thread(target=self._run, name="tutti-progress", daemon=True)
            try:
                thread.start()
            except RuntimeError as error:
                self._fail(str(error))
                return
            self._thread = thread
        self._changed.notify_all()
        if not self._changed.wait_for(lambda: done() or bool(self.problem), WAIT_SECONDS):
            self._fail(f"the API server did not answer within {WAIT_SECONDS:g} s")

    def _fail(self, problem: str) -> None:
        if not self.problem:
            _log.warning("tutti.progress: %s. The job goes on, and this is tried again.", problem)
        self.problem = problem

    def _run(self) -> None:
        delay = 0.5
        while True:
            if self._exchange():
                delay = 0.5
            else:
                time.sleep(delay)
                delay = min(2 * delay, _LONGEST_RETRY_SECONDS, self._pace)
                continue
            self._wait_for_work()

    def _wait_for_work(self) -> None:
        began = time.monotonic()
        with self._changed:
            while True:
                to_poll = began + POLL_SECONDS - time.monotonic() if self._watching else math.inf
                seconds = min(self._release_beat(), to_poll)
                if seconds <= 0 or self._wanted != self._stored or not self._read:
                    return
                self._changed.wait(min(seconds, threading.TIMEOUT_MAX))

    def _exchange(self) -> bool:
        with self._changed:
            # What another process of this pod has reported since must not be overwritten.
            news = {key: value for key, value in self._wanted.items() if self._stored.get(key) != value}
        try:
            annotations = _call({"metadata": {"annotations": news}} if news else None)
        except Exception as error:
            with self._changed:
                self.lasting = isinstance(error, (_Refused, FileNotFoundError, LookupError))
                self._fail(str(error) if isinstance(error, OSError) else f"{type(error).__name__}: {error}")
                self._changed.notify_all()
            return False
        with self._changed:
            self._stored.update(news)
            self._deadline, self._read, self.problem = _parse_time(annotations.get(_EVICT_AT)), True, ""
            self._pace = _parse_pace(annotations.get(_HEARTBEAT_SECONDS))
            # The last heartbeat promised less than Tutti wants, so it is sent again.
            self._beat_waits |= _HEARTBEAT_AT in self._wanted and self._pace < self._promised_pace
            self._changed.notify_all()
        return True


def _now() -> str:
    now = time.time()
    return f"{time.strftime(_SECONDS, time.gmtime(now))}.{int(now % 1 * 1e6):06}Z"


def _parse_pace(text: str | None) -> float:
    try:
        return max(1.0, float(text or HEARTBEAT_SECONDS))
    except ValueError:
        return HEARTBEAT_SECONDS


def _parse_time(text: str | None) -> float | None:
    """The operator writes UTC. Dropping a fraction errs on the early side."""
    try:
        return float(calendar.timegm(time.strptime(text[:19], _SECONDS))) if text else None
    except ValueError:
        return None


def _start_afresh() -> None:
    """A forked child has no thread, and may have inherited a lock that is held."""
    global _link
    _link = _Link()


_link = _Link()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_start_afresh)

_REPORTS: dict[str, Callable[[], bool]] = {
    "rendezvous": rendezvous,
    "computing": computing,
    # The process ends at once, so it puts off no heartbeat and has no pace to announce.
    "heartbeat": lambda: _link.report(_HEARTBEAT_AT, _now()),
    "checkpoint": checkpoint,
    "checkpoint-failed": checkpoint_failed,
}


def _run_command(word: str) -> str:
    """Carry out one word of the shell command, and return what went wrong, if anything did."""
    _log.disabled = True
    if word in _REPORTS:
        _REPORTS[word]()
    else:
        eviction_deadline()
    # The process ends now, and its thread with it, so this is the only chance to try again.
    give_up = time.monotonic() + _REQUEST_SECONDS - WAIT_SECONDS
    while _link.problem and not _link.lasting and time.monotonic() < give_up:
        time.sleep(0.05)
    if word not in _REPORTS and (deadline := eviction_deadline()) is not None:
        print(time.strftime(f"{_SECONDS}Z", time.gmtime(deadline)))
    return _link.problem


if __name__ == "__main__":
    if len(sys.argv) != 2 or sys.argv[1] not in (*_REPORTS, "deadline"):
        _problem = f"give one of {', '.join(_REPORTS)} or deadline"
    else:
        _problem = _run_command(sys.argv[1])
    if _problem:
        print(f"error: {_problem}", file=sys.stderr)
    sys.exit(2 if _problem else 0)
