"""Writes a trace for each ended run, from its SparkDiagnosis and its event log. Safe to interrupt and to repeat."""

from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct

from elbowroom.api import names
from elbowroom.api.core import Labels, PartialObjectMetadata
from elbowroom.api.diagnosis import SparkDiagnosis
from elbowroom.api.policy import SparkPolicy, policy_for
from elbowroom.cli.cluster.session import Session
from elbowroom.cli.traces.files import trace_path, write_trace
from elbowroom.errors import InputError
from elbowroom.kube.client import ApiError
from elbowroom.kube.informer import decoder_for, list_once
from elbowroom.simulation.circumstances import unpacked
from elbowroom.simulation.join import trace_of
from elbowroom.simulation.trace import Trace
from elbowroom.spark.eventlog.access import is_allowed
from elbowroom.spark.eventlog.discovery import find_log
from elbowroom.spark.eventlog.reader import read_run

WRITTEN, KEPT = "written", "already there"


class Holdings(Struct, frozen=True):
    diagnoses: list[SparkDiagnosis]
    policies: list[SparkPolicy]
    namespaces: dict[str, Labels]


class Exported(Struct, frozen=True):
    run: str
    result: str  # WRITTEN, KEPT, or why it was skipped.
    detail: str = ""


class _SkipError(Exception):
    def __init__(self, reason: str, detail: str = "") -> None:
        self.reason, self.detail = reason, detail


async def holdings_of(session: Session) -> Holdings:
    diagnoses = await session.all_of(names.SPARK_DIAGNOSIS, SparkDiagnosis.model_validate_json)
    try:
        policies = await list_once(session.cluster, names.SPARK_POLICY, SparkPolicy.model_validate_json)
        namespaces = await list_once(session.cluster, names.NAMESPACE, decoder_for(PartialObjectMetadata))
    except ApiError as error:
        if error.status != 403:  # Whoever may see one namespace can still export it, with --logs.
            raise
        policies, namespaces = [], []
    return Holdings(diagnoses, policies, {one.metadata.name: one.metadata.labels for one in namespaces})


def export(holdings: Holdings, folder: Path, logs: str | None) -> Iterator[Exported]:
    """`logs` is where the user says that the event logs are, in place of each application's own directory."""
    for diagnosis in holdings.diagnoses:
        namespace, name = diagnosis.metadata.namespace or "", diagnosis.metadata.name
        if trace_path(folder, namespace, name).exists():
            yield Exported(f"{namespace}/{name}", KEPT)
            continue
        try:
            trace = _trace(diagnosis, holdings, logs)
        except _SkipError as skip:
            yield Exported(f"{namespace}/{name}", skip.reason, skip.detail)
        else:
            write_trace(folder, trace)
            yield Exported(f"{namespace}/{name}", WRITTEN)


def _trace(diagnosis: SparkDiagnosis, holdings: Holdings, logs: str | None) -> Trace:
    status, namespace = diagnosis.status, diagnosis.metadata.namespace or ""
    directory, allowed = diagnosis.spec.event_log_directory, None
    labels = holdings.namespaces.get(namespace, {"kubernetes.io/metadata.name": namespace})
    if not status.phase.is_final:
        raise _SkipError("it has not ended")
    if not (status.trace and status.spark_application_id):
        raise _SkipError("its diagnosis has no trace: the controller did not see it run, was older, or had no room")
    if not directory:
        raise _SkipError("it has no event log")
    try:
        seen = unpacked(status.trace)
        if logs:
            directory = logs.replace("{namespace}", namespace)
        else:  # A tenant chose the directory, and it is read with the user's rights.
            allowed = policy_for(holdings.policies, labels, seen.labels).spec.event_logs.allowed_for(namespace)
            if not is_allowed(directory, allowed):
                raise _SkipError("no SparkPolicy that you can read allows its log's location; use --logs", directory)
        try:
            location = find_log(directory, status.spark_application_id, allowed)
            run = read_run(location, allowed) if location else None
        except InputError as error:
            raise _SkipError("its event log cannot be read", str(error)) from None
        if not run:
            raise _SkipError("its event log is not there; if it is mounted elsewhere, use --logs", directory)
        return trace_of(run, diagnosis, seen, labels)
    except InputError as error:
        raise _SkipError(str(error)) from None
