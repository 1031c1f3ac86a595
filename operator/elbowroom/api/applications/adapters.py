"""The kinds of SparkApplication that Elbowroom knows, and how their pods say whose they are."""

from collections.abc import Callable, Mapping
from typing import Any

from msgspec import Struct

from elbowroom.api import names
from elbowroom.api.applications import apache, kubeflow, kubeflow_conf
from elbowroom.api.applications.application import Application

RawSpec = Mapping[str, Any]


class Adapter(Struct, frozen=True, kw_only=True):
    kind: names.ResourceKind
    pod_label: str  # Holds the application's name.
    decode: Callable[[bytes], Application]
    read: Callable[[Mapping[str, Any]], Application]
    triggers_rerun: Callable[[RawSpec, RawSpec], bool]
    with_settings: Callable[[RawSpec, Mapping[str, str | None]], dict[str, Any]]


KUBEFLOW = Adapter(
    kind=names.KUBEFLOW_APPLICATION,
    pod_label=kubeflow.APPLICATION_LABEL,
    decode=kubeflow.decode_application,
    read=kubeflow.read_application,
    triggers_rerun=kubeflow.triggers_rerun,
    with_settings=kubeflow_conf.with_settings,
)
APACHE = Adapter(
    kind=names.APACHE_APPLICATION,
    pod_label=apache.APPLICATION_LABEL,
    decode=apache.decode_application,
    read=apache.read_application,
    triggers_rerun=apache.triggers_rerun,
    with_settings=apache.with_settings,
)
ADAPTERS = (KUBEFLOW, APACHE)


def adapter_for(api_version: str) -> Adapter:
    return APACHE if api_version == APACHE.kind.api_version else KUBEFLOW


def adapter_of(application: Application) -> Adapter:
    return adapter_for(application.kind.api_version)


def application_of_pod(pod_labels: Mapping[str, str]) -> tuple[str, names.ResourceKind] | None:
    return next(((pod_labels[one.pod_label], one.kind) for one in ADAPTERS if one.pod_label in pod_labels), None)


def attempt_id_of_pod(pod_labels: Mapping[str, str]) -> str:
    """What the pods of one attempt share. Empty for a pod that no Spark operator started."""
    spark_id = pod_labels.get(names.SPARK_APPLICATION_ID, "") if APACHE.pod_label in pod_labels else ""
    return pod_labels.get(kubeflow.SUBMISSION_LABEL, spark_id)


def attempt_id_of_submission(submission: str) -> str:
    """Apache's submissions are an attempt's number, a slash and Spark's id."""
    return submission.rpartition("/")[2]
