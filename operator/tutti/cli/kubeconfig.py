"""What is wrong with a kubeconfig, where the client library says it obscurely or not at all."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import yaml

PLUGIN_FIX = "install it or log in again, until kubectl works"


def diagnose(given: str | None, context: str | None) -> str | None:
    """Why a kubeconfig could not be loaded, or None if the library's own words must do."""
    listed = given or os.environ.get("KUBECONFIG") or "~/.kube/config"
    paths = [Path(os.path.expanduser(each)) for each in listed.split(os.pathsep) if each]
    configs = []
    for path in filter(os.path.exists, paths):
        try:
            config = yaml.safe_load(path.read_bytes())
        except (OSError, ValueError, RecursionError, yaml.YAMLError):
            return None
        if not isinstance(config, dict):
            return f"the kubeconfig {path} is {'empty' if config is None else 'not a YAML mapping'}"
        configs.append(config)
    if not configs:
        return f"the kubeconfig {listed} does not exist"
    if not context and not any(config.get("current-context") for config in configs):
        return f"the kubeconfig {listed} has no current context"
    return None


@contextmanager
def complaints() -> Iterator[list[str]]:
    """Collect the errors of credential plugins, which the library only logs before going on anonymously."""
    heard: list[str] = []

    class Listener(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            heard.append(record.getMessage())

    logger, listener = logging.getLogger("kubernetes.aio.config"), Listener(logging.ERROR)
    logger.addHandler(listener)
    try:
        yield heard
    finally:
        logger.removeHandler(listener)
