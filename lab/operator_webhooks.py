"""Registers the Spark operator's admission webhooks. The real operator and the fake one serve the same routes."""

from typing import Any

from lab.api import KubeApi
from lab.layout import BRIDGE_ADDRESS

NAME, NAMESPACE, PORT = "spark-operator-webhook", "kube-system", 9443
HOST_NAME = f"{NAME}.{NAMESPACE}.svc"
GROUP = "sparkoperator.k8s.io"
_CONFIGURATIONS = "/apis/admissionregistration.k8s.io/v1"


def are_ready(api: KubeApi) -> bool:
    configuration = api.get(f"{_CONFIGURATIONS}/mutatingwebhookconfigurations/{NAME}")
    return bool(configuration and "caBundle" in configuration["webhooks"][0]["clientConfig"])


def register(api: KubeApi, ca_bundle: str | None = None) -> None:
    """Creates the Service and the webhook configurations.

    The real operator needs no `ca_bundle`, because it sets its own.
    """
    ports = [{"port": PORT}]
    service = {"metadata": {"name": NAME}, "spec": {"ports": ports}}
    api.call("POST", f"/api/v1/namespaces/{NAMESPACE}/services", service)
    endpoints = {
        "metadata": {"name": NAME, "labels": {"kubernetes.io/service-name": NAME}},
        "addressType": "IPv4",
        "endpoints": [{"addresses": [BRIDGE_ADDRESS]}],
        "ports": ports,
    }
    api.call("POST", f"/apis/discovery.k8s.io/v1/namespaces/{NAMESPACE}/endpointslices", endpoints)
    launched = {"objectSelector": {"matchLabels": {f"{GROUP}/launched-by-spark-operator": "true"}}}
    hooks = {
        "validating": [_hook("validate", GROUP, "v1beta2", "sparkapplication", "CREATE", "UPDATE")],
        "mutating": [
            _hook("mutate", "", "v1", "pod", "CREATE") | launched,
            _hook("mutate", GROUP, "v1beta2", "sparkapplication", "CREATE", "UPDATE"),
        ],
    }
    for kind, webhooks in hooks.items():
        for webhook in webhooks:
            webhook["clientConfig"]["caBundle"] = ca_bundle
        body = {"metadata": {"name": NAME}, "webhooks": webhooks}
        api.call("POST", f"{_CONFIGURATIONS}/{kind}webhookconfigurations", body)


def _hook(verb: str, group: str, version: str, kind: str, *operations: str) -> dict[str, Any]:
    route = f"{verb}-{group.replace('.', '-')}-{version}-{kind}"
    return {
        "name": f"{route}.{GROUP}",
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "clientConfig": {"service": {"name": NAME, "namespace": NAMESPACE, "port": PORT, "path": f"/{route}"}},
        "rules": [
            {"apiGroups": [group], "apiVersions": [version], "resources": [f"{kind}s"], "operations": operations}
        ],
    }
