"""The spark-submit arguments for a Kubeflow SparkApplication: the part of its spec that the lab's jobs use."""

import json
from pathlib import Path
from typing import Any

from lab import programs
from lab.layout import API_SERVICE_ADDRESS, Layout

SETTING_OF_FIELD = {
    "cores": "spark.{role}.cores",
    "instances": "spark.{role}.instances",
    "memory": "spark.{role}.memory",
    "memoryOverhead": "spark.{role}.memoryOverhead",
    "javaOptions": "spark.{role}.extraJavaOptions",
    "coreRequest": "spark.kubernetes.{role}.request.cores",
    "coreLimit": "spark.kubernetes.{role}.limit.cores",
    "serviceAccount": "spark.kubernetes.authenticate.{role}.serviceAccountName",
}
# The lab has no DNS.
LAB_SETTINGS = {
    "spark.kubernetes.driver.master": f"https://{API_SERVICE_ADDRESS}:443",
    "spark.kubernetes.executor.useDriverPodIP": "true",
}


def driver_pod_name(application: dict[str, Any]) -> str:
    return f"{application['metadata']['name']}-driver"


def submit_environment(layout: Layout, scratch: Path) -> dict[str, str]:
    return {
        "PATH": "/usr/bin:/bin",
        "HOME": str(layout.directory),
        "JAVA_HOME": str(programs.java_home()),
        "JAVA_TOOL_OPTIONS": f"-XX:TieredStopAtLevel=1 -XX:-UsePerfData -Djava.io.tmpdir={scratch}",
        "SPARK_HOME": str(programs.spark_home()),
        "SPARK_LOCAL_IP": "127.0.0.1",
        "KUBECONFIG": str(layout.keys / "admin.kubeconfig"),
    }


def submit_arguments(application: dict[str, Any], submission_id: str, api_url: str, scratch: Path) -> list[str]:
    metadata, spec = application["metadata"], application["spec"]
    settings = LAB_SETTINGS | {
        "spark.kubernetes.namespace": metadata["namespace"],
        "spark.kubernetes.driver.pod.name": driver_pod_name(application),
        "spark.kubernetes.container.image": spec.get("image", ""),
        "spark.kubernetes.submission.waitAppCompletion": "false",
    }
    settings |= spec.get("sparkConf", {})
    for role in ("driver", "executor"):
        template = scratch / f"{role}.json"
        template.write_text(json.dumps(_pod_template(application, role)))
        settings[f"spark.kubernetes.{role}.podTemplateFile"] = str(template)
        settings |= _role_settings(application, role, submission_id)
    return [
        *("--master", f"k8s://{api_url}", "--deploy-mode", "cluster", "--name", metadata["name"]),
        *(["--class", spec["mainClass"]] if "mainClass" in spec else []),
        *(argument for name, value in settings.items() for argument in ("--conf", f"{name}={value}")),
        spec["mainApplicationFile"],
        *spec.get("arguments", []),
    ]


def _role_settings(application: dict[str, Any], role: str, submission_id: str) -> dict[str, str]:
    metadata, pod = application["metadata"], application["spec"][role]
    labels = {
        "sparkoperator.k8s.io/app-name": metadata["name"],
        "sparkoperator.k8s.io/launched-by-spark-operator": "true",
        "sparkoperator.k8s.io/submission-id": submission_id,
        **metadata.get("labels", {}),
        **pod.get("labels", {}),
    }
    return (
        {setting.format(role=role): str(pod[field]) for field, setting in SETTING_OF_FIELD.items() if field in pod}
        | {f"spark.kubernetes.{role}.label.{name}": value for name, value in labels.items()}
        | {f"spark.kubernetes.{role}.annotation.{name}": value for name, value in pod.get("annotations", {}).items()}
    )


def _pod_template(application: dict[str, Any], role: str) -> dict[str, Any]:
    """Stands in for the real operator's pod webhook."""
    metadata, spec = application["metadata"], application["spec"]
    mounts = spec[role].get("volumeMounts", [])
    mounted = {mount["name"] for mount in mounts}
    pod = {
        "containers": [{"name": f"spark-kubernetes-{role}", "volumeMounts": mounts}],
        "volumes": [volume for volume in spec.get("volumes", []) if volume["name"] in mounted],
        "nodeSelector": spec.get("nodeSelector", {}) | spec[role].get("nodeSelector", {}),
    } | {field: spec[role][field] for field in ("affinity", "tolerations") if field in spec[role]}
    owner = {key: application[key] for key in ("apiVersion", "kind")} | {key: metadata[key] for key in ("name", "uid")}
    owners = [owner | {"controller": True}] if role == "driver" else []
    return {"apiVersion": "v1", "kind": "Pod", "metadata": {"ownerReferences": owners}, "spec": pod}
