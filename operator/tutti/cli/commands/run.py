"""`tutti run`: the operator itself."""

import logging
import math
import re
from collections.abc import Callable
from contextlib import suppress
from enum import StrEnum
from ipaddress import ip_address
from typing import Annotated, Any

import typer

from tutti.cli.common import Context, GracePeriod, Kubeconfig, Problem, as_problem
from tutti.model import health_signals as health
from tutti.model.duration import parse_age
from tutti.runtime.settings import Settings


class LogLevel(StrEnum):
    debug = "debug"
    info = "info"
    warning = "warning"
    error = "error"


def _positive(value: float) -> float:
    if not 0 < value < math.inf:
        raise typer.BadParameter("must be a number above 0")
    return value


def _retention(text: str) -> str:
    with suppress(ValueError):
        if parse_age(text) >= 86400:
            return text
    raise typer.BadParameter("must be a day or more, such as 400d")


def _half_life(text: str) -> str:
    with suppress(ValueError):
        if not text or parse_age(text) == 0 or parse_age(text) >= 1:
            return text
    raise typer.BadParameter("must be a time such as 7d or 12h, of a second or more")


def _prometheus_url(text: str) -> str:
    # Settings go into the evidence, which tenants read.
    if "@" in text:
        raise typer.BadParameter("must hold no user name or password")
    if text and not re.fullmatch(r"https?://[^\s/?#]+[^\s?#]*", text.strip(), re.IGNORECASE):
        raise typer.BadParameter("must be a URL such as http://prometheus.monitoring:9090")
    return text.strip()


def _percent(value: float) -> float:
    if not 0 <= value <= 100:
        raise typer.BadParameter("must be from 0 to 100")
    return value


def _signals_option(parse: Callable[[str], object], about: str) -> Any:
    def check(text: str) -> str:
        try:
            parse(text)
        except ValueError as error:
            raise typer.BadParameter(str(error)) from None
        return text

    return typer.Option(metavar="LIST", callback=check, help=about)


def _own_address(text: str) -> str:
    try:
        address = ip_address(text)
    except ValueError as error:
        raise typer.BadParameter("must be an IP address") from error
    if address.is_unspecified:
        raise typer.BadParameter("must be an address at which others reach this process")
    return str(address)


def run(
    local: Annotated[
        bool, typer.Option("--local", help="Run beside the API server, and register webhooks on loopback.")
    ] = False,
    observe: Annotated[
        bool,
        typer.Option("--observe", help="Only watch and report: no webhooks, no writes to users' objects."),
    ] = False,
    grace_period: GracePeriod = Settings.grace_period,
    metrics_port: Annotated[
        int, typer.Option(min=1, max=65535, help="Port for /metrics, /healthz and /readyz.")
    ] = 8080,
    hold_devices: Annotated[
        bool, typer.Option(help="Allocate a gang's DRA devices before releasing it; else only pin its pods.")
    ] = Settings.hold_devices,
    restarts_per_minute: Annotated[
        float, typer.Option(callback=_positive, help="Retries that may begin each minute in the cluster.")
    ] = Settings.restarts_per_minute,
    backstop_seconds: Annotated[
        float, typer.Option(callback=_positive, help="How long the scheduler may refuse a released member.")
    ] = Settings.backstop_seconds,
    history_retention: Annotated[
        str, typer.Option(metavar="AGE", callback=_retention, help="How long history is kept.")
    ] = "400d",
    usage_half_life: Annotated[
        str,
        typer.Option(
            metavar="AGE", callback=_half_life, help="Past use counts in the fair share, and fades so."
        ),
    ] = "",
    prometheus_url: Annotated[
        str, typer.Option(callback=_prometheus_url, help="Read dcgm-exporter's series from this Prometheus.")
    ] = Settings.prometheus_url,
    node_conditions: Annotated[
        str, _signals_option(health.parse_conditions, "Presets and TYPE=STATUS that make a node faulty.")
    ] = ",".join(health.CONDITION_PRESETS),
    node_labels: Annotated[
        str, _signals_option(health.parse_labels, "Presets and KEY=VALUE that make a node faulty.")
    ] = ",".join(health.LABEL_PRESETS),
    node_maintenance: Annotated[
        str,
        _signals_option(health.parse_maintenance, "Presets, labels and taints that announce maintenance."),
    ] = ",".join(health.MAINTENANCE_PRESETS),
    max_avoided_percent: Annotated[
        float,
        typer.Option(callback=_percent, help="The share of nodes that may be avoided for their health."),
    ] = health.HealthSignals.max_avoided_percent,
    placeholder_image: Annotated[
        str,
        typer.Option(
            metavar="IMAGE", show_default="Kubernetes' pause", help="The image of placeholder pods."
        ),
    ] = Settings.placeholder_image,
    log_level: Annotated[LogLevel, typer.Option(help="Least severe level that is logged.")] = LogLevel.info,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    address: Annotated[
        str, typer.Option(callback=_own_address, help="IP address to listen on.")
    ] = "127.0.0.1",
    webhook_port: Annotated[
        int | None,
        typer.Option(min=1, max=65535, help="Port for webhooks: 9443, or any with --local."),
    ] = None,
    external_certificate: Annotated[
        bool,
        typer.Option(
            "--external-certificate",
            help="Leave the webhook certificate to cert-manager or the like.",
        ),
    ] = False,
) -> None:
    """Run the operator.

    History is kept in the cluster, or in the PostgreSQL database that $TUTTI_POSTGRES_URI names.

    Examples:
      kubectl apply --server-side -f crds/
      tutti run --local --metrics-port 8080
      tutti run --local --observe --grace-period 5m
    """
    import uvloop

    from tutti.cluster.client import ApiError, Client
    from tutti.cluster.credential_sources import CredentialsError
    from tutti.runtime import logs, startup

    if grace_period != Settings.grace_period and not observe:
        raise Problem("--grace-period is for --observe", "give a gang its own with tutti.dev/grace-period")
    setup = startup.Setup(
        local, address, metrics_port, webhook_port or (0 if local else 9443), external_certificate
    )

    async def operate() -> None:
        async with (
            await Client.connect(kubeconfig, context) as client,
            Client(client.credentials) as own_client,
        ):
            logs.configure(log_level)
            namespace = startup.LOCAL_NAMESPACE if local else client.namespace
            settings = Settings(
                namespace=namespace,
                hold_devices=hold_devices,
                restarts_per_minute=restarts_per_minute,
                backstop_seconds=backstop_seconds,
                prometheus_url=prometheus_url,
                health_signals=health.HealthSignals(
                    health.parse_conditions(node_conditions),
                    health.parse_labels(node_labels),
                    health.parse_maintenance(node_maintenance),
                    max_avoided_percent,
                ),
                placeholder_image=placeholder_image,
                grace_period=grace_period,
                usage_half_life_seconds=parse_age(usage_half_life or "0"),
                history_retention_seconds=parse_age(history_retention),
            )
            if observe:
                from tutti.runtime.observing.replica import ObservingReplica

                await ObservingReplica(client, own_client, settings, setup).run()
            else:
                from tutti.runtime.operator import Operator

                await Operator(client, own_client, settings, setup).run()

    # A kubeconfig that cannot be used gets one line, without the library's own remarks.
    logging.getLogger().addHandler(logging.NullHandler())
    try:
        uvloop.run(operate())
    except (CredentialsError, startup.CannotStart) as error:
        raise Problem(str(error)) from error
    except ApiError as error:
        raise as_problem(error) from error
