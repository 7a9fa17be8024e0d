"""What is wrong with a kubeconfig, where the client library says it obscurely."""

import os
from pathlib import Path

import yaml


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
