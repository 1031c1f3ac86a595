"""Chooses the cluster, the credentials and the default namespace, by kubectl's rules."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlsplit

import yaml
from kubernetes.aio import client, config
from kubernetes.aio.config import kube_config
from kubernetes.client.rest import should_bypass_proxies

from elbowroom.errors import InputError
from elbowroom.kube.credential_plugin import CredentialPlugin
from elbowroom.text import printable

_POD_NAMESPACE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")
_PATH_FIELDS = ("certificate-authority", "client-certificate", "client-key", "tokenFile")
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
    configuration.disable_strict_ssl_verification = True  # Python 3.13 turns it on, and many clusters' CAs fail it.
    configuration.client_session_kwargs = {"trust_env": False}
    try:
        if files := _read_files(search_path):
            namespace = await _load_files(files, context, configuration)
        elif "KUBERNETES_SERVICE_HOST" in os.environ and not (explicit or context):
            config.load_incluster_config(configuration)
            namespace = _pod_namespace()
        else:
            raise InputError(
                f"no cluster to talk to: there is no kubeconfig at {search_path}; name one with --kubeconfig"
            )
        configuration.proxy = configuration.proxy or proxy_for(configuration.host, os.environ)
    except InputError:
        raise
    except yaml.YAMLError:  # Its message quotes the file, which holds secrets.
        raise InputError(f"no cluster to talk to: {search_path} is not valid YAML") from None
    except _MALFORMED_CONFIG_ERRORS as error:
        raise InputError(f"no cluster to talk to: {search_path} cannot be used: {error}") from None
    return configuration, namespace


def _read_files(search_path: str) -> dict[Path, dict[str, Any]]:
    """The non-empty files in a search path, parsed. It uses os.path, because pathlib raises for a container user who
    has no readable home directory."""
    paths = map(Path, filter(os.path.exists, map(os.path.expanduser, search_path.split(os.pathsep))))
    return {path: content for path in paths if (content := next(yaml.safe_load_all(path.read_bytes()), None))}


def _pod_namespace() -> str:
    return _POD_NAMESPACE.read_text().strip() if _POD_NAMESPACE.exists() else "default"


async def _load_files(files: Mapping[Path, dict[str, Any]], name: str | None, configuration: Any) -> str:
    contexts, clusters, users = (_merge(files, kind) for kind in ("context", "cluster", "user"))
    name = name or next(filter(None, (file.get("current-context") for file in files.values())), None)
    if name not in contexts:
        problem = f'no context "{name}"' if name else "no current context"
        known = printable(", ".join(contexts), 300)
        choice = f"choose one of {known} with --context" if known else "it has none at all"
        raise InputError(f"no cluster to talk to: the kubeconfig has {problem}; {choice}")
    context = contexts[name]
    if not (cluster := clusters.get(context.get("cluster", ""), {})).get("server"):
        raise ValueError(f'the context "{name}" has no cluster with a server')
    user = _preferred_credentials(users.get(context.get("user", ""), {}))
    entries = {"context": {"cluster": name, "user": name}, "cluster": cluster, "user": user}
    chosen = {f"{kind}s": [{"name": name, kind: fields}] for kind, fields in entries.items()}
    await _Loader(chosen, name).load_and_set(configuration)
    return str(context.get("namespace", "default"))


def _merge(files: Mapping[Path, dict[str, Any]], kind: str) -> dict[str, dict[str, Any]]:
    """The contexts, clusters or users by name. The first file to define one wins, and its paths are relative to that
    file. The library's own merger quotes a user's secrets in its errors, and takes an empty field for a value."""
    merged: dict[str, dict[str, Any]] = {}
    for path, content in files.items():
        for entry in content.get(f"{kind}s") or []:
            fields = {field: value for field, value in (entry.get(kind) or {}).items() if value}
            directory = path.parent.absolute()
            fields |= {field: str(directory / fields[field]) for field in _PATH_FIELDS if field in fields}
            if os.sep in (command := fields.get("exec", {}).get("command", "")):  # A bare name is looked up in PATH.
                fields["exec"] = fields["exec"] | {"command": str(directory / command)}
            merged.setdefault(str(entry["name"]), fields)
    return merged


def _preferred_credentials(user: dict[str, Any]) -> dict[str, Any]:
    """kubectl prefers a token file to a token, and runs a plugin only for a user who has no other credentials."""
    if "tokenFile" in user:
        user["token"] = Path(user["tokenFile"]).read_text()
    if "token" in user:
        user["token"] = user["token"].strip()
    if user.keys() & {"token", "username", "client-certificate", "client-certificate-data"}:
        user.pop("exec", None)
    return user


class _Loader(kube_config.KubeConfigLoader):  # type: ignore[misc]
    """Adds what the library lacks: impersonation, and plugins that prompt or expire."""

    _plugin: CredentialPlugin | None = None

    async def load_from_exec_plugin(self) -> bool:
        self._plugin = CredentialPlugin(self._user["exec"].value, self._cluster.value)
        credential = await self._plugin.credential()
        if credential.client_certificate_data:
            self.cert_file, self.key_file = (
                kube_config.FileOrData({"pem-data": pem}, "pem", base64_file_content=False).as_file()
                for pem in (credential.client_certificate_data, credential.client_key_data)
            )
        return True

    async def load_and_set(self, configuration: Any) -> None:
        await super().load_and_set(configuration)
        configuration.client_session_kwargs["headers"] = _impersonation_headers(self._user.value)
        if plugin := self._plugin:

            async def refresh(configuration: Any) -> None:
                if token := (await plugin.credential()).token:
                    configuration.api_key["BearerToken"] = f"Bearer {token}"

            await refresh(configuration)
            configuration.refresh_api_key_hook = refresh


def _impersonation_headers(user: Mapping[str, Any]) -> list[tuple[str, str]]:
    values = {"User": [user.get("as")], "Uid": [user.get("as-uid")], "Group": user.get("as-groups")}
    values |= {f"Extra-{quote(key, safe='')}": extra for key, extra in (user.get("as-user-extra") or {}).items()}
    if any(isinstance(listed, str) for listed in values.values()):
        raise ValueError("as-groups and each entry of as-user-extra must be a list")
    return [(f"Impersonate-{name}", str(value)) for name, listed in values.items() for value in listed or () if value]


def proxy_for(server: str, environment: Mapping[str, str]) -> str | None:
    """The proxy that kubectl would take from the environment. aiohttp's own choice ignores CIDRs in NO_PROXY."""

    def variable(name: str) -> str:
        return environment.get(name.upper()) or environment.get(name, "")

    proxy = variable(f"{urlsplit(server).scheme}_proxy")
    if not proxy or should_bypass_proxies(
        server, f"localhost,127.0.0.0/8,::1,{variable('no_proxy').replace('*.', '.')}"
    ):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"
