"""A trial copy of an application, which nothing else takes for its own."""

from collections.abc import Mapping
from typing import Any

from elbowroom.api import names
from elbowroom.api.applications import airflow
from elbowroom.api.applications import application as gitops
from elbowroom.api.applications.adapters import APACHE, adapter_of
from elbowroom.api.applications.application import Application
from elbowroom.api.applications.identity import DRIVER_LABEL
from elbowroom.api.applications.kubeflow_types import LAST_APPLIED
from elbowroom.api.conf.edits import Edit, apply_edits, edits_for_unset, format_edits
from elbowroom.api.conf.parameters import MEMORY_METRICS_CONF

_KEPT_SECONDS = 3600  # In case whoever made it is not there to delete it.
_OTHERS_MARKS = (LAST_APPLIED, "app.kubernetes.io/instance", *airflow.LABELS, "kubernetes_pod_operator")
_OTHERS_PREFIXES = (f"{names.GROUP}/", "sparkoperator.k8s.io/", "meta.helm.sh/", "helm.sh/")
_OWN_NAMES = ("spark.kubernetes.driver.pod.name", "spark.kubernetes.executor.podNamePrefix", "spark.app.id")


def trial_copy(source: Mapping[str, Any], application: Application, edits: list[Edit]) -> dict[str, Any]:
    """`edits` are to its untuned settings."""
    asked, metadata = application.manifest_conf, source["metadata"]
    edits = [*edits, *edits_for_unset(MEMORY_METRICS_CONF, asked.untuned)]
    wanted = apply_edits(asked.untuned, edits)
    adapter = adapter_of(application)
    spec = adapter.with_settings(source["spec"], {name: wanted.get(name) for name in {*asked.settings, *wanted}})
    spec["sparkConf"] = _without(spec.get("sparkConf"), *_OWN_NAMES, *(DRIVER_LABEL + one for one in _OTHERS_MARKS))
    spec = _as_apaches_trial(spec) if adapter is APACHE else _as_kubeflows_trial(spec)
    ours = {
        names.JOB: application.job,
        names.INPUT_SIZE: application.annotations.get(names.INPUT_SIZE),
        names.GOAL: application.user_annotations.goal,
        names.DEADLINE: application.annotations.get(names.DEADLINE),
        names.DEFAULTED: application.annotations.get(names.DEFAULTED),
        names.TUNED: format_edits(edits),
    }
    return {
        "apiVersion": application.kind.api_version,
        "kind": application.kind.kind,
        "metadata": {
            "generateName": f"{application.name[:30].rstrip('-.')}-probe-",
            "namespace": application.namespace,
            "labels": _unmarked(metadata.get("labels")) | {names.PROBE: names.to_label_value(application.name)},
            "annotations": _unmarked(metadata.get("annotations")) | {name: text for name, text in ours.items() if text},
        },
        "spec": spec,
    }


def _as_kubeflows_trial(spec: Mapping[str, Any]) -> dict[str, Any]:
    trial = _without(spec, "suspend") | {"restartPolicy": {"type": "Never"}, "timeToLiveSeconds": _KEPT_SECONDS}
    for role in ("driver", "executor"):
        trial[role] = _without(spec.get(role), "podName") | {"labels": _unmarked((spec.get(role) or {}).get("labels"))}
    return trial


def _as_apaches_trial(spec: Mapping[str, Any]) -> dict[str, Any]:
    """Its ingresses and routes have fixed names, which are the original's."""
    trial = _without(spec, "driverServiceIngressList", "driverHttpRouteList", "driverGrpcRouteList")
    once = {"restartConfig": {"restartPolicy": "Never"}, "ttlAfterStopMillis": 1000 * _KEPT_SECONDS}
    return trial | {"applicationTolerations": (spec.get("applicationTolerations") or {}) | once}


def _without(fields: Mapping[str, Any] | None, *dropped: str) -> dict[str, Any]:
    return {name: value for name, value in (fields or {}).items() if name not in dropped}


def _unmarked(marks: Mapping[str, str] | None) -> dict[str, str]:
    kept = _without(marks, *_OTHERS_MARKS)
    return {
        key: value for key, value in kept.items() if not (gitops.is_gitops_key(key) or key.startswith(_OTHERS_PREFIXES))
    }
