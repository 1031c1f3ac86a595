"""Which trial copy to run next, within a budget."""

import math
from collections.abc import Mapping
from typing import Any

from msgspec import Struct

from elbowroom.api import names
from elbowroom.api.applications import airflow
from elbowroom.api.applications import application as gitops
from elbowroom.api.applications.adapters import APACHE, adapter_of
from elbowroom.api.applications.application import Application
from elbowroom.api.applications.identity import DRIVER_LABEL
from elbowroom.api.applications.kubeflow_types import LAST_APPLIED
from elbowroom.api.conf.edits import Edit, apply_edits, edits_for_unset, format_edits
from elbowroom.api.conf.parameters import MEMORY_METRICS_CONF, Configuration, total_cores
from elbowroom.api.tuning import Objective, RecommendationStep, TuningState
from elbowroom.tuning.job.recommendation import recommend

_PATIENCE = 3  # Times its expected runtime.
_START_SECONDS = 300
_UNKNOWN_SECONDS = 3600
_TRIED = (RecommendationStep.FIRST, RecommendationStep.EXPLORE, RecommendationStep.REPAIR, RecommendationStep.TRIM)


class ProbeBudget(Struct, frozen=True):
    runs: int
    core_seconds: float = math.inf
    timeout_seconds: float | None = None  # Of one copy.

    def after(self, setting: Configuration, seconds: float) -> "ProbeBudget":
        return ProbeBudget(self.runs - 1, self.core_seconds - seconds * _cores(setting), self.timeout_seconds)


class Probe(Struct, frozen=True):
    setting: Configuration
    timeout_seconds: float


def next_probe(tuning: TuningState | None, written: Configuration, aim: Objective, budget: ProbeBudget) -> Probe | str:
    """Or why there is none. A copy is stopped when it has spent what is left."""
    setting, seconds = written, None
    if tuning and all(written[knob] == value for knob, value in tuning.written.items() if knob not in tuning.pinned):
        wanted = recommend(tuning.model_copy(update={"aim": aim}), is_probe=True).recommendation
        if not wanted or wanted.step not in _TRIED:
            return "there is nothing more to try"
        setting, seconds = wanted.setting, wanted.seconds
    if budget.runs < 1:
        return "that is as many as --runs allows"
    if (affordable := budget.core_seconds / _cores(setting)) <= (seconds or 0):
        return "another would go over --core-hours"
    patience = _PATIENCE * seconds + _START_SECONDS if seconds else _UNKNOWN_SECONDS
    return Probe(setting, min(budget.timeout_seconds or patience, affordable))


def _cores(setting: Configuration) -> int:
    return total_cores(setting) + 1


# MERGED: A trial copy of an application, which nothing else takes for its own.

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
