"""Translates a SparkApplication's common fields into spark-submit arguments, as Kubeflow's operator does."""

import json
from pathlib import Path
from typing import Any

from lab import programs
from lab.layout import API_SERVICE_ADDRESS, Layout

# Spark must know about volumes with this prefix, so they become settings. The operator's webhook adds the others.
LOCAL_DIR_PREFIX = "spark-local-dir-"
LAB_SETTINGS = {"spark.kubernetes.driver.master": f"https://{API_SERVICE_ADDRESS}:443"}  # The lab has no DNS.

_SETTING_OF_FIELD = {
    "image": "spark.kubernetes.container.image",
    "imagePullPolicy": "spark.kubernetes.container.image.pullPolicy",
    "memoryOverheadFactor": "spark.kubernetes.memoryOverheadFactor",
}
_SETTING_OF_ROLE_FIELD = {
    "image": "spark.kubernetes.{role}.container.image",
    "cores": "spark.{role}.cores",
    "instances": "spark.{role}.instances",
    "memory": "spark.{role}.memory",
    "memoryOverhead": "spark.{role}.memoryOverhead",
    "javaOptions": "spark.{role}.extraJavaOptions",
    "coreRequest": "spark.kubernetes.{role}.request.cores",
    "coreLimit": "spark.kubernetes.{role}.limit.cores",
    "serviceAccount": "spark.kubernetes.authenticate.{role}.serviceAccountName",
    "deleteOnTermination": "spark.kubernetes.{role}.deleteOnTermination",
}
_SETTING_OF_ALLOCATION_FIELD = {
    "enabled": "spark.dynamicAllocation.enabled",
    "initialExecutors": "spark.dynamicAllocation.initialExecutors",
    "minExecutors": "spark.dynamicAllocation.minExecutors",
    "maxExecutors": "spark.dynamicAllocation.maxExecutors",
    "shuffleTrackingEnabled": "spark.dynamicAllocation.shuffleTracking.enabled",
    "shuffleTrackingTimeout": "spark.dynamicAllocation.shuffleTracking.timeout",
}
_OPTION_OF_DEPENDENCY = {"jars": "--jars", "pyFiles": "--py-files", "files": "--files", "archives": "--archives"}


def driver_pod_name(application: dict[str, Any]) -> str:
    return f"{application['metadata']['name']}-driver"


def container_name(role: str) -> str:
    return f"spark-kubernetes-{role}"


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
    """Returns the arguments, and writes the pod templates that they name into `scratch`."""
    metadata, spec = application["metadata"], application["spec"]
    settings = LAB_SETTINGS | _settings(spec, _SETTING_OF_FIELD)
    settings["spark.kubernetes.namespace"] = metadata["namespace"]
    settings["spark.kubernetes.submission.waitAppCompletion"] = "false"
    settings |= spec.get("sparkConf", {}) | _prefixed("spark.hadoop", spec.get("hadoopConf", {}))
    settings |= _prefixed("spark.kubernetes.node.selector", spec.get("nodeSelector", {}))
    settings["spark.kubernetes.driver.pod.name"] = driver_pod_name(application)
    if spec.get("dynamicAllocation", {}).get("enabled"):
        settings |= _settings(spec["dynamicAllocation"], _SETTING_OF_ALLOCATION_FIELD)
    for role in ("driver", "executor"):
        template = scratch / f"{role}.json"
        template.write_text(json.dumps(_pod_template(application, role)))
        settings[f"spark.kubernetes.{role}.podTemplateFile"] = str(template)
        settings[f"spark.kubernetes.{role}.podTemplateContainerName"] = container_name(role)
        settings |= _role_settings(application, role, submission_id) | _local_dir_settings(spec, role)
    arguments = ["--master", f"k8s://{api_url}", "--deploy-mode", "cluster", "--name", metadata["name"]]
    if "mainClass" in spec:
        arguments += ["--class", spec["mainClass"]]
    for field, option in _OPTION_OF_DEPENDENCY.items():
        if paths := spec.get("deps", {}).get(field):
            arguments += [option, ",".join(paths)]
    for name, value in settings.items():
        arguments += ["--conf", f"{name}={value}"]
    return [*arguments, spec["mainApplicationFile"], *spec.get("arguments", [])]


def _role_settings(application: dict[str, Any], role: str, submission_id: str) -> dict[str, str]:
    metadata, spec = application["metadata"], application["spec"]
    labels = {
        "sparkoperator.k8s.io/app-name": metadata["name"],
        "sparkoperator.k8s.io/launched-by-spark-operator": "true",
        "sparkoperator.k8s.io/submission-id": submission_id,
    }
    if "template" not in spec[role]:
        labels["sparkoperator.k8s.io/mutated-by-spark-operator"] = "true"
    inherited = metadata.get("labels", {})
    labels |= {name: value for name, value in inherited.items() if not name.startswith("kueue.x-k8s.io/")}
    fields = ({"image": spec["image"]} if "image" in spec else {}) | spec[role]
    return (
        _settings(fields, {field: setting.format(role=role) for field, setting in _SETTING_OF_ROLE_FIELD.items()})
        | _prefixed(f"spark.kubernetes.{role}.label", labels | fields.get("labels", {}))
        | _prefixed(f"spark.kubernetes.{role}.annotation", fields.get("annotations", {}))
    )


def _local_dir_settings(spec: dict[str, Any], role: str) -> dict[str, str]:
    volumes = {volume["name"]: volume for volume in spec.get("volumes", [])}
    settings: dict[str, str] = {}
    for mount in spec[role].get("volumeMounts", []):
        if mount["name"].startswith(LOCAL_DIR_PREFIX):
            ((kind, options),) = (source for source in volumes[mount["name"]].items() if source[0] != "name")
            prefix = f"spark.kubernetes.{role}.volumes.{kind}.{mount['name']}"
            settings |= {f"{prefix}.mount.path": mount["mountPath"]} | _prefixed(f"{prefix}.options", options)
    return settings


def _pod_template(application: dict[str, Any], role: str) -> dict[str, Any]:
    """The application owns every pod. Spark then adds the driver to an executor's owners, as its controller."""
    template = application["spec"][role].get("template", {"spec": {"containers": [{"name": container_name(role)}]}})
    owner = {key: application[key] for key in ("apiVersion", "kind")}
    owner |= {key: application["metadata"][key] for key in ("name", "uid")}
    if role == "driver":
        owner |= {"controller": True, "blockOwnerDeletion": True}
    metadata = template.get("metadata", {})
    return {**template, "metadata": metadata | {"ownerReferences": [*metadata.get("ownerReferences", []), owner]}}


def _settings(fields: dict[str, Any], setting_of_field: dict[str, str]) -> dict[str, str]:
    return {setting: _text(fields[field]) for field, setting in setting_of_field.items() if field in fields}


def _prefixed(prefix: str, values: dict[str, Any]) -> dict[str, str]:
    return {f"{prefix}.{name}": _text(value) for name, value in values.items()}


def _text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value)
