"""Selects the adapter for a kind of SparkApplication, and tells from a pod's labels which attempt it belongs to."""

from collections.abc import Callable, Mapping
from typing import Any

import msgspec
from msgspec import Struct

from elbowroom.api import names
from elbowroom.api.applications import apache, kubeflow, kubeflow_conf
from elbowroom.api.applications.application import Application
from elbowroom.api.core import MetadataView, View

RawSpec = Mapping[str, Any]


class Adapter(Struct, frozen=True, kw_only=True):
    """Reads and edits one Spark operator's SparkApplication."""

    kind: names.ResourceKind
    pod_label: str  # The label in which its pods have the application's name.
    decode: Callable[[bytes], Application]
    read: Callable[[Mapping[str, Any]], Application]
    triggers_rerun: Callable[[RawSpec, RawSpec], bool]
    with_settings: Callable[[RawSpec, Mapping[str, str | None]], dict[str, Any]]

    @property
    def crd_name(self) -> str:
        return f"{self.kind.plural}.{self.kind.api_version.partition('/')[0]}"

    def decode_crd(self, body: bytes) -> "InstalledCRD":
        versions = {version["name"]: version for version in msgspec.json.decode(body)["spec"]["versions"]}
        schema = versions.get(self.kind.api_version.partition("/")[2], {}).get("schema", {}).get("openAPIV3Schema", {})
        fields = schema.get("properties", {}).get("spec", {}).get("properties", {})
        return InstalledCRD(MetadataView(name=self.crd_name), "suspend" in fields)


class InstalledCRD(View):
    metadata: MetadataView
    has_suspend: bool  # Older versions of both CRDs prune `spec.suspend`.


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
    """The name and kind of the SparkApplication that a pod belongs to."""
    for adapter in ADAPTERS:
        if adapter.pod_label in pod_labels:
            return pod_labels[adapter.pod_label], adapter.kind
    return None


def attempt_id_of_pod(pod_labels: Mapping[str, str]) -> str:
    """The id that all pods of one attempt share. It is empty for a pod that Spark did not create."""
    return pod_labels.get(kubeflow.SUBMISSION_LABEL, pod_labels.get(names.SPARK_APPLICATION_ID, ""))


def attempt_id_of_submission(submission: str) -> str:
    """The attempt id on a submission's pods. Under Apache's operator, a submission is `<attempt>/<Spark id>`."""
    return submission.rpartition("/")[2]
