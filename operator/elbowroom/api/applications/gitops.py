"""The marks that Argo CD and Flux leave on what they sync."""

from collections.abc import Iterable

_DOMAINS = ("argocd.argoproj.io", "toolkit.fluxcd.io")
_MANAGERS = ("argocd-controller", "argocd-application-controller", "kustomize-controller", "helm-controller")


def is_mark(key: str) -> bool:
    """Of a label or an annotation."""
    return key.partition("/")[0].endswith(_DOMAINS)


def is_synced(keys: Iterable[str], managers: Iterable[str]) -> bool:
    return any(map(is_mark, keys)) or any(manager in _MANAGERS for manager in managers)
