"""Runs a real Kubeflow Spark operator, with its webhook on, in place of the stand-in.

Run inside the lab as `python -m lab.real_operator DIRECTORY`.
"""

import os
import subprocess
import sys
from pathlib import Path
from typing import Any

from lab.api import APPLICATIONS, KubeApi
from lab.layout import BRIDGE_ADDRESS, Layout
from lab.processes import flags, wait_for
from lab.spark_submit import LAB_SETTINGS, submit_environment

WEBHOOK = "spark-operator-webhook"
_HOME, _PORT = "kube-system", 9443
_GROUP = "sparkoperator.k8s.io"
_OTHER_KINDS = {"ScheduledSparkApplication": "v1beta2", "SparkConnect": "v1alpha1"}  # It will not start without.
_CONFIGURATIONS = "/apis/admissionregistration.k8s.io/v1"


def is_ready(api: KubeApi) -> bool:
    configuration = api.get(f"{_CONFIGURATIONS}/mutatingwebhookconfigurations/{WEBHOOK}")
    return bool(configuration and "caBundle" in configuration["webhooks"][0]["clientConfig"])


def run(layout: Layout) -> None:
    api = KubeApi(layout, layout.inside_url)
    wait_for("the SparkApplication CRD", lambda: api.get(f"{APPLICATIONS}/sparkapplications"), 300)
    for kind, version in _OTHER_KINDS.items():
        api.call("POST", "/apis/apiextensions.k8s.io/v1/customresourcedefinitions", _bare_crd(kind, version))
    _register_webhook(api)
    (home := layout.directory / "spark-operator").mkdir()
    (home / "spark-defaults.conf").write_text("".join(f"{name} {value}\n" for name, value in LAB_SETTINGS.items()))
    environment = submit_environment(layout, home) | {
        "SPARK_CONF_DIR": str(home),
        "KUBERNETES_SERVICE_HOST": BRIDGE_ADDRESS,
        "KUBERNETES_SERVICE_PORT": "443",
    }
    serving = flags(
        webhook_cert_dir=home,
        webhook_secret_namespace=_HOME,
        webhook_svc_name=WEBHOOK,
        webhook_svc_namespace=_HOME,
        webhook_port=_PORT,
    )
    for part, options in (("controller", []), ("webhook", serving)):
        command = [layout.spark_operator, part, "start", "--health-probe-bind-address=0", *options]
        subprocess.Popen(command, env=environment)
    os.wait()


def _register_webhook(api: KubeApi) -> None:
    ports = [{"port": _PORT}]
    api.call("POST", f"/api/v1/namespaces/{_HOME}/services", {"metadata": {"name": WEBHOOK}, "spec": {"ports": ports}})
    endpoints = {
        "metadata": {"name": WEBHOOK, "labels": {"kubernetes.io/service-name": WEBHOOK}},
        "addressType": "IPv4",
        "endpoints": [{"addresses": [BRIDGE_ADDRESS]}],
        "ports": ports,
    }
    api.call("POST", f"/apis/discovery.k8s.io/v1/namespaces/{_HOME}/endpointslices", endpoints)
    launched = {"objectSelector": {"matchLabels": {f"{_GROUP}/launched-by-spark-operator": "true"}}}
    hooks = {
        "validating": [_hook("validate", _GROUP, "v1beta2", "sparkapplication", "CREATE", "UPDATE")],
        "mutating": [
            _hook("mutate", "", "v1", "pod", "CREATE") | launched,
            _hook("mutate", _GROUP, "v1beta2", "sparkapplication", "CREATE", "UPDATE"),
        ],
    }
    for kind, webhooks in hooks.items():
        body = {"metadata": {"name": WEBHOOK}, "webhooks": webhooks}
        api.call("POST", f"{_CONFIGURATIONS}/{kind}webhookconfigurations", body)


def _hook(verb: str, group: str, version: str, kind: str, *operations: str) -> dict[str, Any]:
    route = f"{verb}-{group.replace('.', '-')}-{version}-{kind}"
    return {
        "name": f"{route}.{_GROUP}",
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "clientConfig": {"service": {"name": WEBHOOK, "namespace": _HOME, "port": _PORT, "path": f"/{route}"}},
        "rules": [
            {"apiGroups": [group], "apiVersions": [version], "resources": [f"{kind}s"], "operations": operations}
        ],
    }


def _bare_crd(kind: str, version: str) -> dict[str, Any]:
    plural, schema = f"{kind.lower()}s", {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    served = {"name": version, "served": True, "storage": True, "subresources": {"status": {}}}
    return {
        "metadata": {"name": f"{plural}.{_GROUP}", "annotations": {"api-approved.kubernetes.io": "unapproved"}},
        "spec": {
            "group": _GROUP,
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": [served | {"schema": {"openAPIV3Schema": schema}}],
        },
    }


if __name__ == "__main__":
    run(Layout.load(Path(sys.argv[1])))
