"""`tutti convert`: Volcano manifests in, manifests that need no Volcano out."""

import re
from typing import Annotated

import typer

from tutti.cli.common import Files, Format, Output, Problem

TargetNamespace = Annotated[
    str | None, typer.Option("--namespace", "-n", metavar="NAME", help="For the objects that name none.")
]
Tiers = Annotated[
    list[str] | None,
    typer.Option(
        "--tier",
        metavar="TIER=LABEL",
        help="The node label for a network tier, given by its number or name. May be repeated.",
    ),
]


def convert(
    files: Files,
    namespace: TargetNamespace = None,
    tiers: Tiers = None,
    output: Output = None,
    # No cluster is asked. These are taken so that one alias or script can serve every command.
    all_namespaces: Annotated[bool, typer.Option("--all-namespaces", "-A", hidden=True)] = False,
    context: Annotated[str | None, typer.Option("--context", hidden=True)] = None,
    kubeconfig: Annotated[str | None, typer.Option("--kubeconfig", hidden=True)] = None,
) -> None:
    """Turn Volcano's Jobs, PodGroups and Queues into manifests that need no Volcano.

    Other objects in the files are passed on, and their pods join the converted groups. Whatever has no
    equivalent, or will behave differently, is named on standard error. It needs no cluster.

    Examples:
      tutti convert -f vcjob.yaml | kubectl apply -f -
      kubectl get queues.scheduling.volcano.sh -o yaml | tutti convert -f - > queues.yaml
    """
    from tutti.cli.output import emit, note, write
    from tutti.cli.volcano.documents import convert_documents
    from tutti.cli.volcano.rendering import as_yaml
    from tutti.cluster.files import FileError, read_documents

    if namespace and not re.fullmatch(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?", namespace):
        raise Problem(f"{namespace[:80]!r} cannot be a namespace", "use a-z, 0-9 and hyphens")
    labels = {tier.strip(): label.strip() for tier, _, label in (each.partition("=") for each in tiers or ())}
    if not all(map(all, labels.items())):
        raise Problem("--tier needs a tier and a node label", "write it as --tier 1=example.com/rack")
    try:
        documents = [document for file in files for document in read_documents(file)]
    except FileError as error:
        raise Problem(str(error)) from error
    objects, remarks = convert_documents(documents, namespace, labels)
    for remark in remarks:
        note(f"warning: {remark}")
    if not objects:
        raise Problem("nothing in the input can be converted", "give Volcano Jobs, PodGroups or Queues")
    if output is Format.JSON:
        emit({"apiVersion": "v1", "kind": "List", "items": objects}, output)
    else:
        write(as_yaml(objects))
