"""`tutti evidence`: write what was saved of a gang's attempts into a directory."""

from pathlib import Path
from typing import Annotated

import typer

from tutti.cli.common import (
    AllNamespaces,
    Context,
    GangName,
    Kubeconfig,
    Namespace,
    Output,
    Problem,
    scope,
    with_cluster,
)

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
    from tutti.cli.gangs.evidence_source import gather
    from tutti.cli.output import emit, note, write

    bundle = with_cluster(
        kubeconfig,
        context,
        lambda c: gather(c, name, scope(c, namespace, all_namespaces), lambda text: note(f"warning: {text}")),
    )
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
