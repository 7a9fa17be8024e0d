"""`tutti evidence`: write what was saved of a gang's attempts into a directory."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tutti.cli.common import (
    AllNamespaces,
    Context,
    GangName,
    Kubeconfig,
    Namespace,
    NoSuchGang,
    Output,
    Problem,
    find_group,
    scope,
    with_cluster,
)

if TYPE_CHECKING:
    from tutti.cluster.client import Client
    from tutti.model.group import PodGroup
    from tutti.model.raw import Json

Directory = Annotated[Path | None, typer.Option("--dir", metavar="DIR", help="Where to write the files.")]


def evidence(
    name: GangName,
    directory: Directory = None,
    namespace: Namespace = None,
    all_namespaces: AllNamespaces = False,
    context: Context = None,
    kubeconfig: Kubeconfig = None,
    output: Output = None,
) -> None:
    """Get the evidence of a gang's attempts: pods, devices, Events and versions.

    The operator saves it before it stops an attempt. An attempt that still has its pods is read as it stands.
    A deleted gang's evidence is kept for 7 days. Environment values are redacted.
    Without --dir, only the summary is printed.

    Examples:
      tutti evidence train --dir bundle
      tutti evidence train -o json
    """
    from tutti.cli.gangs import evidence_bundle
    from tutti.cli.output import emit, note, write

    async def gather(client: "Client") -> "Json":
        from tutti.cluster.evidence.store import load_evidence

        group, deleted = await _find(client, name, scope(client, namespace, all_namespaces))
        records = await load_evidence(client, group, lambda text: note(f"warning: {text}, and is left out"))
        if not deleted and all(record["attempt"] != group.status.attempt for record in records):
            records += await _current_attempt(client, group)
        bundle = evidence_bundle.assemble(group, records, await client.get("/version") or {})
        return bundle | {"deleted": deleted}

    bundle = with_cluster(kubeconfig, context, gather)
    if directory is not None:
        try:
            evidence_bundle.save(bundle, directory)
        except OSError as error:
            raise Problem(
                f"cannot write {error.filename}: {error.strerror}", "choose another --dir"
            ) from error
    if output:
        emit(bundle, output)
    else:
        write(evidence_bundle.summary(bundle))
    if directory is not None:
        note(f"Written to {directory}")


async def _find(client: "Client", name: str, namespace: str | None) -> tuple["PodGroup", bool]:
    """The gang, and whether it has been deleted."""
    from tutti.cluster.evidence.store import find_deleted

    its_namespace, _, its_name = name.rpartition("/")
    try:
        return await find_group(client, name, namespace), False
    except NoSuchGang:
        if group := await find_deleted(client, its_name, its_namespace or namespace):
            return group, True
        raise


async def _current_attempt(client: "Client", group: "PodGroup") -> "list[Json]":
    from tutti.cli.output import note
    from tutti.cluster.client import ApiError
    from tutti.cluster.evidence.store import collect_evidence
    from tutti.model import names
    from tutti.model.pods import Pod
    from tutti.model.resources import PODS
    from tutti.policy.world import World

    try:
        found = await client.items(PODS, group.namespace, labelSelector=f"{names.POD_GROUP}={group.name}")
    except ApiError as error:
        if error.status != 403:
            raise
        note("warning: you may not list pods here, so the current attempt is left out")
        return []
    gang = World.of([group, *map(Pod.from_json, found)]).gangs[group.uid]
    return [{**await collect_evidence(client, gang, (), {}), "live": True}] if gang.pods else []
