"""The command lines of etcd, the API server, the controller manager and the scheduler."""

import json
from pathlib import Path

from lab.layout import BRIDGE_ADDRESS, SERVICE_RANGE, Layout
from lab.processes import flags, free_port
from lab.programs import control_plane_bin

PACKING_SCHEDULER = "bin-packing"


def control_plane_commands(layout: Layout) -> dict[str, list[str | Path]]:
    programs, keys = control_plane_bin(), layout.keys
    authority, certificate, key = keys / "ca.crt", keys / "server.crt", keys / "server.key"
    etcd_url, peer_url = (f"https://127.0.0.1:{free_port()}" for _ in range(2))
    etcd = flags(
        data_dir=layout.directory / "etcd",
        listen_client_urls=etcd_url,
        advertise_client_urls=etcd_url,
        listen_peer_urls=peer_url,
        initial_advertise_peer_urls=peer_url,
        initial_cluster=f"default={peer_url}",
        cert_file=certificate,
        key_file=key,
        trusted_ca_file=authority,
        client_cert_auth="true",
        peer_cert_file=certificate,
        peer_key_file=key,
        peer_trusted_ca_file=authority,
        peer_client_cert_auth="true",
        unsafe_no_fsync="true",
    )
    if layout.with_nodes:
        # Port 443 on every address, the first service address included, stands in for kube-proxy.
        network = flags(advertise_address=BRIDGE_ADDRESS, secure_port=443)
    else:
        network = flags(
            bind_address="127.0.0.1",
            advertise_address="127.0.0.1",
            secure_port=layout.api_port,
            endpoint_reconciler_type="none",
        )
    api_server = network + flags(
        etcd_servers=etcd_url,
        etcd_cafile=authority,
        etcd_certfile=certificate,
        etcd_keyfile=key,
        tls_cert_file=certificate,
        tls_private_key_file=key,
        client_ca_file=authority,
        kubelet_client_certificate=certificate,
        kubelet_client_key=key,
        kubelet_preferred_address_types="InternalIP",
        service_account_issuer="elbowroom-lab",
        service_account_key_file=keys / "tokens.key",
        service_account_signing_key_file=keys / "tokens.key",
        service_cluster_ip_range=SERVICE_RANGE,
        authorization_mode="Node,RBAC",
        enable_aggregator_routing="true",  # webhooks are called at their Service's endpoints
        feature_gates="WatchList=false",  # this etcd is too old for it, and Spark's watches would fail
    )
    standalone = flags(leader_elect="false", secure_port=0)
    controller_manager = flags(
        kubeconfig=keys / "admin.kubeconfig",
        root_ca_file=authority,
        flex_volume_plugin_dir=layout.directory / "volume-plugins",
        # Without kubelets, tests create the Node objects, and nothing should mark them NotReady.
        controllers="*" if layout.with_nodes else "*,-node-lifecycle-controller",
    )
    return {
        "etcd": [programs / "etcd", *etcd],
        "api-server": [programs / "kube-apiserver", *api_server],
        "controller-manager": [programs / "kube-controller-manager", *standalone, *controller_manager],
        "scheduler": [programs / "kube-scheduler", *standalone, *flags(config=_scheduler_config(layout))],
    }


def _scheduler_config(layout: Layout) -> Path:
    """Writes a configuration with two profiles: the default scheduler, and a bin-packing one for pods that name it."""
    packing = {"name": "NodeResourcesFit", "args": {"scoringStrategy": {"type": "MostAllocated"}}}
    spreading = [{"name": "PodTopologySpread"}, {"name": "NodeResourcesBalancedAllocation"}]
    config = {
        "apiVersion": "kubescheduler.config.k8s.io/v1",
        "kind": "KubeSchedulerConfiguration",
        "clientConnection": {"kubeconfig": str(layout.keys / "scheduler.kubeconfig")},
        "leaderElection": {"leaderElect": False},
        "profiles": [
            {"schedulerName": "default-scheduler"},
            {
                "schedulerName": PACKING_SCHEDULER,
                "pluginConfig": [packing],
                "plugins": {"score": {"disabled": spreading}},
            },
        ],
    }
    (path := layout.directory / "scheduler.json").write_text(json.dumps(config))
    return path
