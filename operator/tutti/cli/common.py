"""What all commands share: kubectl's options, the connection, and how a failure becomes one line."""

from collections.abc import Awaitable, Callable
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated, TypeVar

import typer

if TYPE_CHECKING:
    from tutti.cluster.client import ApiError, Client
    from tutti.model.group import PodGroup

T = TypeVar("T")

NOT_INSTALLED = "install Tutti's Helm chart, or run `kubectl apply -f crds/`"
COMPLETION_SECONDS = 3


class Problem(Exception):
    """The command cannot answer. It prints `error: CAUSE; FIX` and exits with status 2."""

    def __init__(self, cause: str, fix: str = "") -> None:
        super().__init__(f"{cause.rstrip('. ')}; {fix}" if fix else cause)


class NoSuchGang(Problem):
    """No PodGroup has the name that the user gave."""


class Format(StrEnum):
    JSON = "json"
    YAML = "yaml"


def _complete_gang(ctx: typer.Context, incomplete: str) -> list[str]:
    import asyncio

    from tutti.model.resources import POD_GROUPS

    async def names(client: "Client") -> list[str]:
        listing = client.items(POD_GROUPS, ctx.params.get("namespace") or client.namespace)
        return [item["metadata"]["name"] for item in await asyncio.wait_for(listing, COMPLETION_SECONDS)]

    try:
        found = with_cluster(ctx.params.get("kubeconfig"), ctx.params.get("context"), names)
    except (Problem, TimeoutError):
        return []
    return [name for name in found if name.startswith(incomplete)]


def _duration(text: str) -> str:
    from tutti.model.duration import parse_duration

    try:
        parse_duration(text := text.strip().lower())
    except ValueError as error:
        raise typer.BadParameter(str(error)) from error
    return text


def _files(sources: list[str]) -> list[str]:
    if sources.count("-") > 1:
        raise Problem("standard input can be read only once", "give -f - once")
    return sources


def at_most_once(option: typer.CallbackParam, values: list[str] | None) -> list[str] | None:
    """The callback of an option that takes one file. Typer would keep the last, and drop the others."""
    if values and values[1:]:
        raise Problem(f"{option.opts[0]} takes one file, and was given {len(values)}")
    return values


Files = Annotated[
    list[str],
    typer.Option(
        "--filename",
        "-f",
        metavar="FILE",
        callback=_files,
        help="YAML or JSON, or - for standard input. Repeatable.",
    ),
]
GangName = Annotated[
    str,
    typer.Argument(metavar="NAME", help="The gang, which has its job's name.", autocompletion=_complete_gang),
]
Namespace = Annotated[
    str | None, typer.Option("--namespace", "-n", metavar="NAME", help="Default: the context's namespace.")
]
AllNamespaces = Annotated[bool, typer.Option("--all-namespaces", "-A", help="Look in every namespace.")]
Context = Annotated[str | None, typer.Option("--context", metavar="NAME", help="The kubeconfig's context.")]
Kubeconfig = Annotated[
    str | None, typer.Option("--kubeconfig", metavar="FILE", help="Default: $KUBECONFIG, or ~/.kube/config.")
]
GracePeriod = Annotated[
    str,
    typer.Option(
        metavar="DURATION",
        callback=_duration,
        help="How long an observed gang that states none may run in part.",
    ),
]
Output = Annotated[Format | None, typer.Option("--output", "-o", help="Print data instead of text.")]


def with_cluster(kubeconfig: str | None, context: str | None, work: Callable[["Client"], Awaitable[T]]) -> T:
    """Connect as the user, and run `work`. Whatever the cluster refuses becomes a `Problem`."""
    import asyncio

    import msgspec

    from tutti.cli.kubeconfig import diagnose
    from tutti.cluster.client import ApiError, Client
    from tutti.cluster.credential_sources import CredentialsError, PluginError

    async def connected() -> T:
        async with await Client.connect(kubeconfig, context) as client:
            try:
                return await work(client)
            except msgspec.DecodeError as error:
                cause = f"{client.server} does not answer like a Kubernetes API server"
                raise Problem(cause, "check --context and --kubeconfig") from error

    _silence_libraries()
    try:
        return asyncio.run(connected())
    except PluginError as error:
        raise Problem(str(error), "install it or log in again, until kubectl works") from error
    except CredentialsError as error:
        cause = diagnose(kubeconfig, context) or str(error)
        raise Problem(cause, "check --kubeconfig, --context and $KUBECONFIG") from error
    except ApiError as error:
        raise as_problem(error) from error


def as_problem(error: "ApiError") -> Problem:
    match error.status:
        case 0:
            return Problem(error.message, "check that the cluster is up, and --context and --kubeconfig")
        case 401:
            return Problem("the cluster does not accept your credentials", "log in again")
        case 403:
            return Problem(error.message, "ask an administrator for that right")
        case 404 if "could not find the requested resource" in error.message or not error.reason:
            return Problem("the cluster does not have Tutti's CRDs", NOT_INSTALLED)
    return Problem(f"the API server answers {error.status}: {error.message}", "try again" * error.transient)


def scope(client: "Client", namespace: str | None, all_namespaces: bool = False) -> str | None:
    """The namespace that the user means, or None for all of them."""
    return None if all_namespaces else namespace or client.namespace


async def list_groups(client: "Client", namespace: str | None) -> list["PodGroup"]:
    from tutti.model.group import PodGroup
    from tutti.model.resources import POD_GROUPS

    return [PodGroup.from_json(raw) for raw in await client.items(POD_GROUPS, namespace)]


async def find_group(client: "Client", name: str, namespace: str | None) -> "PodGroup":
    """The PodGroup that `name` or `namespace/name` stands for. With no namespace it must be unique."""
    import difflib
    import re

    from tutti.cluster.client import ApiError
    from tutti.model.group import PodGroup
    from tutti.model.resources import POD_GROUPS

    if "/" in name:
        namespace, _, name = name.partition("/")
    if not re.fullmatch(r"[a-z0-9][-a-z0-9.]{0,252}", name):
        raise Problem(f"{name[:80]!r} cannot be a gang's name", "see `tutti list`")
    if namespace and (raw := await client.get(POD_GROUPS.path(namespace, name))):
        return PodGroup.from_json(raw)
    try:
        groups = await list_groups(client, namespace)
    except ApiError as error:
        if error.status != 403 or not namespace:
            raise
        groups = []
    named = [group for group in groups if group.name == name]
    if len(named) == 1:
        return named[0]
    if named:
        places = ", ".join(group.namespace for group in named[:5])
        raise Problem(f"several namespaces have a gang {name} ({places})", "choose one with -n")
    close = difflib.get_close_matches(name, [group.name for group in groups], n=1)
    where = f"namespace {namespace}" if namespace else "any namespace"
    raise NoSuchGang(
        f"no gang {name} in {where}", f"did you mean {close[0]}?" if close else "see `tutti list -A`"
    )


def _silence_libraries() -> None:
    """Turn off libraries' logs, which have tracebacks and go to standard output."""
    import logging

    import structlog

    logging.getLogger().addHandler(logging.NullHandler())
    if not structlog.is_configured():
        structlog.configure(processors=[_drop])


def _drop(*_: object) -> str:
    import structlog

    raise structlog.DropEvent
