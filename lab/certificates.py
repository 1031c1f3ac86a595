"""The lab's certificate authority, and a certificate and kubeconfig for each of its components."""

import json
from pathlib import Path

import trustme

from lab import operator_webhooks
from lab.layout import API_SERVICE_ADDRESS, BRIDGE_ADDRESS, NODES, Layout


def issue_certificates(layout: Layout) -> None:
    """Writes `<name>.crt`, `<name>.key` and `<name>.kubeconfig` for each component."""
    layout.keys.mkdir()
    authority = trustme.CA(organization_name="elbowroom lab")
    authority.cert_pem.write_to_path(layout.keys / "ca.crt")

    def issue(name: str, user: str, *addresses: str, group: str | None = None) -> dict[str, str]:
        leaf = authority.issue_cert(*addresses or ["localhost"], common_name=user, organization_name=group)
        credentials = {"client-certificate": f"{layout.keys / name}.crt", "client-key": f"{layout.keys / name}.key"}
        leaf.cert_chain_pems[0].write_to_path(credentials["client-certificate"])
        leaf.private_key_pem.write_to_path(credentials["client-key"])
        write_kubeconfig(layout.keys / f"{name}.kubeconfig", layout, layout.inside_url, credentials)
        return credentials

    issue("server", "kube-apiserver", "127.0.0.1", BRIDGE_ADDRESS, API_SERVICE_ADDRESS, group="system:masters")
    issue("loopback", "loopback", "127.0.0.1")
    issue("spark-operator", "spark-operator", operator_webhooks.HOST_NAME)
    issue("tokens", "service-account-tokens")
    issue("scheduler", "system:kube-scheduler")
    for node in NODES:
        issue(node.name, f"system:node:{node.name}", node.address, group="system:nodes")
    write_kubeconfig(layout.kubeconfig, layout, layout.host_url, issue("admin", "admin", group="system:masters"))


def write_kubeconfig(path: Path, layout: Layout, server: str, credentials: dict[str, str]) -> None:
    cluster = {"server": server, "certificate-authority": str(layout.keys / "ca.crt")}
    config = {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "lab", "cluster": cluster}],
        "users": [{"name": "lab", "user": credentials}],
        "contexts": [{"name": "lab", "context": {"cluster": "lab", "user": "lab"}}],
        "current-context": "lab",
    }
    path.touch(0o600)
    path.write_text(json.dumps(config))
