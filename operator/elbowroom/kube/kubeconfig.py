"""Chooses the cluster, the credentials and the default namespace, by kubectl's rules."""

import contextlib
import logging
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml
from kubernetes.aio import client, config
from kubernetes.aio.config import kube_config

from elbowroom.errors import InputError
from elbowroom.text import printable

_POD_NAMESPACE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")
_MALFORMED_CONFIG_ERRORS = (
    config.ConfigException,
    yaml.YAMLError,
    OSError,
    ValueError,
    TypeError,
    LookupError,
    AttributeError,
)


async def load_configuration(context: str | None, kubeconfig: str | None) -> tuple[Any, str]:
    """Returns the client configuration and the default namespace. A pod with no kubeconfig uses its service account."""
    explicit = kubeconfig or os.environ.get("KUBECONFIG")
    search_path = explicit or "~/.kube/config"
    configuration = client.Configuration()
    try:
        if files := _existing_files(search_path):
            return configuration, await _load_files(files, context, configuration)
        if "KUBERNETES_SERVICE_HOST" in os.environ and not (explicit or context):
            config.load_incluster_config(configuration)
            return configuration, _pod_namespace()
    except InputError:
        raise
    except yaml.YAMLError:  # Its message quotes the file, which holds secrets.
        raise InputError(f"no cluster to talk to: {search_path} is not valid YAML") from None
    except _MALFORMED_CONFIG_ERRORS as error:
        raise InputError(f"no cluster to talk to: {search_path} cannot be used: {error}") from None
    raise InputError(f"no cluster to talk to: there is no kubeconfig at {search_path}; name one with --kubeconfig")


def _existing_files(search_path: str) -> list[str]:
    """The non-empty files in a search path. It uses os.path, because pathlib raises for a container user who has no
    readable home directory."""
    paths = filter(os.path.exists, map(os.path.expanduser, search_path.split(os.pathsep)))
    return [path for path in paths if not Path(path).is_file() or Path(path).read_bytes().strip()]


def _pod_namespace() -> str:
    return _POD_NAMESPACE.read_text().strip() if _POD_NAMESPACE.exists() else "default"


async def _load_files(files: list[str], context: str | None, configuration: Any) -> str:
    merged = kube_config.KubeConfigMerger(os.pathsep.join(files))
    # The library takes the last file's current context, and kubectl the first's.
    current = (file.get("current-context") for file in merged.config_files.values())
    context = context or next(filter(None, current), None)
    known = [str(entry["name"]) for entry in merged.config.value["contexts"]]
    if context not in known:
        problem = f'no context "{context}"' if context else "no current context"
        choice = f"choose one of {printable(', '.join(known), 300)} with --context" if known else "it has none at all"
        raise InputError(f"no cluster to talk to: the kubeconfig has {problem}; {choice}")
    loader = kube_config.KubeConfigLoader(merged.config, context, config_base_path=None)
    with _logged_errors() as errors:
        await loader.load_and_set(configuration)
    if errors:
        raise InputError(f'the credential plugin of the context "{context}" failed: {printable(errors[0], 300)}')
    return str(loader.current_context["context"].get("namespace") or "default")


@contextlib.contextmanager
def _logged_errors() -> Iterator[list[str]]:
    """Captures the errors that the library logs. It only logs a credential plugin's failure, and then continues without
    credentials."""
    errors: list[str] = []

    def keep(record: logging.LogRecord) -> bool:
        if record.levelno >= logging.ERROR:
            errors.append(record.getMessage())
        return False

    kube_config.logger.addFilter(keep)
    try:
        yield errors
    finally:
        kube_config.logger.removeFilter(keep)
