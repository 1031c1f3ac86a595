"""Whether Elbowroom's CRDs, and the Spark operator with its own, are there and new enough."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

import msgspec
import yaml

from elbowroom.api import names
from elbowroom.api.applications import kubeflow
from elbowroom.api.crds import crd_files
from elbowroom.cli.checkup.seen import Deployment, Result, Seen, Status, Unseen
from elbowroom.text import counted

OWN_KINDS = (names.SPARK_POLICY, names.SPARK_DIAGNOSIS, names.SPARK_PROFILE)

_FIRST_WITH_SUSPEND = (2, 4, 0)
_APPLY = "Run `kubectl apply --server-side --force-conflicts -f crds/`."
_VERSION = re.compile(r"(?:v1beta\d-|v)?(\d{1,3})\.(\d{1,3})\.(\d{1,3})")  # Also as in v1beta2-1.6.2-3.5.0.


def check_crds(seen: Seen) -> Result:
    served = seen.served[names.SPARK_POLICY.api_version]
    if isinstance(served, Unseen):
        return served.result
    if missing := [kind.kind for kind in OWN_KINDS if kind.plural not in served]:
        advice = _APPLY if len(missing) < len(OWN_KINDS) else "Install the chart, or choose a cluster with --context."
        return Result(Status.FAILED, f"the cluster has no {', '.join(missing)}", advice)
    lacking = []
    for wanted in map(yaml.safe_load, crd_files().values()):
        installed = seen.definitions[wanted["metadata"]["name"]]
        if isinstance(installed, Unseen):
            return Result(Status.UNKNOWN, f"all three are served, but may be out of date: {installed.why}")
        absent = sorted(_fields(wanted) - _fields(installed or {}))
        lacking += [wanted["spec"]["names"]["kind"] + field for field in absent]
    if lacking:
        message = f"they lack {counted(len(lacking), 'field')} of this version, such as {lacking[0]}"
        return Result(Status.WARNING, f"{message}, which the API server drops", f"Helm does not upgrade CRDs. {_APPLY}")
    return Result(Status.OK, "all three are served, with every field of this version")


def is_spark_operator(deployment: Deployment) -> bool:
    """Its chart may be installed under any name, and its webhook runs from the same image."""
    container, labels = deployment.container, deployment.metadata.labels
    is_named = "spark-operator" in container.image or labels.get("app.kubernetes.io/name") == "spark-operator"
    return is_named and container.args[:1] != ("webhook",)


def check_spark_operator(seen: Seen) -> Result:
    served = seen.served[names.KUBEFLOW_APPLICATION.api_version]
    if isinstance(served, Unseen):
        return served.result
    if names.KUBEFLOW_APPLICATION.plural not in served:
        apaches = names.APACHE_APPLICATION
        if isinstance(found := seen.served[apaches.api_version], list) and apaches.plural in found:
            return Result(Status.OK, "Apache's SparkApplication is served. It has no spec.suspend, so nothing is held")
        message = (
            f"the cluster has no SparkApplication of {names.KUBEFLOW_APPLICATION.api_version} or {apaches.api_version}"
        )
        return Result(Status.FAILED, message, "Install Kubeflow's Spark operator, 2.4.0 or later, or Apache's.")
    definition = seen.definitions[kubeflow.CRD_NAME]
    has_suspend = None
    if isinstance(definition, dict):
        has_suspend = kubeflow.decode_crd(msgspec.json.encode(definition)).has_suspend
    operators = seen.spark_operators
    if isinstance(operators, Unseen) or not operators:
        why = operators.why if isinstance(operators, Unseen) else "no Deployment has its image or its labels"
        if has_suspend is False:
            return _too_old(f"its CRD is older than 2.4.0, and its own version is not known: {why}")
        return Result(Status.UNKNOWN, f"its CRD is served, but whether it runs is not known: {why}")
    results = [_judge_operator(one, has_suspend) for one in operators]
    order = (Status.WARNING, Status.OK, Status.UNKNOWN, Status.FAILED)  # One that runs is enough.
    return min(results, key=lambda result: order.index(result.status))


def _judge_operator(deployment: Deployment, has_suspend: bool | None) -> Result:
    metadata = deployment.metadata
    tag = deployment.container.image.partition("@")[0].rpartition("/")[2].partition(":")[2]
    match = _VERSION.match(tag) or _VERSION.match(metadata.labels.get("app.kubernetes.io/version", ""))
    where = f"{metadata.namespace}/{metadata.name}"
    if not deployment.status.ready_replicas:
        advice = f"No job starts until it runs: see `kubectl -n {metadata.namespace} describe deploy {metadata.name}`."
        return Result(Status.FAILED, f"{where} has {deployment.readiness}", advice)
    if not match:
        said = f"{where} runs, but neither its image's tag nor its labels give a version"
        return (
            _too_old(f"{said}. Its CRD is older than 2.4.0") if has_suspend is False else Result(Status.UNKNOWN, said)
        )
    said = f"{where} runs version {'.'.join(match.groups())}"
    if tuple(map(int, match.groups())) < _FIRST_WITH_SUSPEND:
        return _too_old(said)
    if has_suspend is False:
        message = f"{said}, but its CRD is older and has no spec.suspend, so nothing can be held"
        return Result(Status.WARNING, message, "Helm does not upgrade CRDs: apply those of the Spark operator's chart.")
    return Result(Status.OK, said)


def _too_old(said: str) -> Result:
    message = f"{said}. Before 2.4.0 there is no spec.suspend, so nothing can be held"
    return Result(Status.WARNING, message, "To use Hold rules, upgrade it and its CRDs to 2.4.0 or later.")


def _fields(definition: Mapping[str, Any]) -> set[str]:
    versions = (one for one in definition.get("spec", {}).get("versions", []) if one["name"] == names.VERSION)
    return {path for one in versions for path in _paths(one.get("schema", {}).get("openAPIV3Schema", {}), "")}


def _paths(schema: Mapping[str, Any], path: str) -> Iterator[str]:
    yield path
    for name, inner in schema.get("properties", {}).items():
        yield from _paths(inner, f"{path}.{name}")
    if "items" in schema:
        yield from _paths(schema["items"], path)
