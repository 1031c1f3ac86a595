"""Runs a real Kubeflow Spark operator, with its webhook on, in place of the fake one.

Run inside the lab as `python -m lab.real_operator DIRECTORY`.
"""

import os
import subprocess
import sys
from pathlib import Path
from typing import Any

from lab import operator_webhooks
from lab.api import APPLICATIONS, KubeApi
from lab.layout import BRIDGE_ADDRESS, Layout
from lab.processes import flags, wait_for
from lab.spark_submit import LAB_SETTINGS, submit_environment

_OTHER_KINDS = {"ScheduledSparkApplication": "v1beta2", "SparkConnect": "v1alpha1"}  # It needs these CRDs to start.


def run(layout: Layout) -> None:
    api = KubeApi(layout, layout.inside_url)
    wait_for("the SparkApplication CRD", lambda: api.get(f"{APPLICATIONS}/sparkapplications"), 300)
    for kind, version in _OTHER_KINDS.items():
        api.call("POST", "/apis/apiextensions.k8s.io/v1/customresourcedefinitions", _bare_crd(kind, version))
    operator_webhooks.register(api)
    home = layout.directory / "spark-operator"
    (conf := home / "conf").mkdir(parents=True)  # Spark copies every file in it into each job's pods.
    (conf / "spark-defaults.conf").write_text("".join(f"{name} {value}\n" for name, value in LAB_SETTINGS.items()))
    environment = submit_environment(layout, home) | {
        "SPARK_CONF_DIR": str(conf),
        "KUBERNETES_SERVICE_HOST": BRIDGE_ADDRESS,
        "KUBERNETES_SERVICE_PORT": "443",
    }
    serving = flags(
        webhook_cert_dir=home,
        webhook_secret_namespace=operator_webhooks.NAMESPACE,
        webhook_svc_name=operator_webhooks.NAME,
        webhook_svc_namespace=operator_webhooks.NAMESPACE,
        webhook_port=operator_webhooks.PORT,
    )
    for component, options in (("controller", []), ("webhook", serving)):
        command = [layout.spark_operator, component, "start", "--health-probe-bind-address=0", *options]
        subprocess.Popen(command, env=environment)
    os.wait()


def _bare_crd(kind: str, version: str) -> dict[str, Any]:
    plural, schema = f"{kind.lower()}s", {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    served = {"name": version, "served": True, "storage": True, "subresources": {"status": {}}}
    return {
        "metadata": {
            "name": f"{plural}.{operator_webhooks.GROUP}",
            "annotations": {"api-approved.kubernetes.io": "unapproved"},
        },
        "spec": {
            "group": operator_webhooks.GROUP,
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": [served | {"schema": {"openAPIV3Schema": schema}}],
        },
    }


if __name__ == "__main__":
    run(Layout.load(Path(sys.argv[1])))
