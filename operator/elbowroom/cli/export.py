"""`elbowroom export`: joins each finished run's SparkDiagnosis and event log into a trace for `elbowroom simulate`."""

from collections import Counter
from enum import Enum, auto
from functools import partial
from pathlib import Path
from typing import Annotated

import typer
from msgspec import Struct, to_builtins

from elbowroom.api import names
from elbowroom.api.core import Labels, PartialObjectMetadata
from elbowroom.api.diagnosis import SparkDiagnosis
from elbowroom.api.policy import SparkPolicy, policy_for
from elbowroom.cli.cluster import KubectlOptions, Session, with_session
from elbowroom.cli.options import (
    AllNamespacesOption,
    ContextOption,
    KubeconfigOption,
    OnlyNamespaceOption,
    SinceOption,
    error_prefix,
    parse_since,
)
from elbowroom.cli.output import OutputFormat, OutputOption, print_json, with_progress
from elbowroom.cli.traces import trace_path, write_trace
from elbowroom.errors import InputError
from elbowroom.kube.client import ApiError
from elbowroom.kube.informer import decoder_for, list_once
from elbowroom.simulation.export import build_trace
from elbowroom.simulation.trace import Trace, unpack_environment
from elbowroom.spark.eventlog.access import is_allowed
from elbowroom.spark.eventlog.discovery import find_log
from elbowroom.spark.eventlog.reader import read_run
from elbowroom.spark.identity import namespace_of_run
from elbowroom.text import counted, printable


class _ClusterObjects(Struct, frozen=True):
    diagnoses: list[SparkDiagnosis]
    policies: list[SparkPolicy]
    namespace_labels: dict[str, Labels]


class _Exported(Enum):
    WRITTEN = auto()
    ALREADY_THERE = auto()


class _Skipped(Struct, frozen=True):
    """A run that cannot be exported. Runs are counted by `reason`, so anything specific to one goes in `detail`."""

    run: str
    reason: str
    detail: str = ""


def export(
    folder: Annotated[Path, typer.Argument(metavar="FOLDER", help="Directory to write the traces to.")] = Path(
        "traces"
    ),
    since: SinceOption = None,
    logs: Annotated[
        str | None,
        typer.Option(metavar="LOCATION", help="Read event logs from here instead of each job's spark.eventLog.dir."),
    ] = None,
    namespace: OnlyNamespaceOption = None,
    all_namespaces: AllNamespacesOption = False,
    context: ContextOption = None,
    kubeconfig: KubeconfigOption = None,
    output: OutputOption = OutputFormat.TEXT,
) -> None:
    """A trace combines a run's event log with the node load in its SparkDiagnosis. Existing traces are kept, so the
    command is safe to interrupt and to repeat.

    Examples:
      elbowroom export traces --since 7d
      elbowroom export traces -n spark --logs /mnt/spark-events
    """
    earliest = parse_since(since)
    options = KubectlOptions(namespace, all_namespaces or namespace is None, context, kubeconfig)
    objects = with_session(options, _gather)
    diagnoses = [
        diagnosis
        for diagnosis in objects.diagnoses
        if (created := diagnosis.metadata.creation_timestamp) and created.timestamp() >= earliest
    ]
    with error_prefix(str(folder)):
        try:
            folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"cannot create the directory: {error.strerror}") from None
        results = with_progress((_export(diagnosis, objects, folder, logs) for diagnosis in diagnoses), len(diagnoses))
    _print_summary(results, folder, output)


async def _gather(session: Session) -> _ClusterObjects:
    diagnoses = await session.list_all(names.SPARK_DIAGNOSIS, SparkDiagnosis.model_validate_json)
    try:
        policies = await list_once(session.client, names.SPARK_POLICY, SparkPolicy.model_validate_json)
        namespaces = await list_once(session.client, names.NAMESPACE, decoder_for(PartialObjectMetadata))
    except ApiError as error:
        if error.status != 403:  # A user who may read only one namespace can still export it, with --logs.
            raise
        policies, namespaces = [], []
    labels = {namespace.metadata.name: namespace.metadata.labels for namespace in namespaces}
    return _ClusterObjects(diagnoses, policies, labels)


def _export(
    diagnosis: SparkDiagnosis, objects: _ClusterObjects, folder: Path, logs: str | None
) -> _Exported | _Skipped:
    if trace_path(folder, diagnosis.metadata.namespace or "", diagnosis.metadata.name).exists():
        return _Exported.ALREADY_THERE
    trace = _build_trace(diagnosis, objects, logs)
    if isinstance(trace, _Skipped):
        return trace
    write_trace(folder, trace)
    return _Exported.WRITTEN


def _build_trace(diagnosis: SparkDiagnosis, objects: _ClusterObjects, logs: str | None) -> Trace | _Skipped:
    status, namespace = diagnosis.status, diagnosis.metadata.namespace or ""
    directory, allowed = diagnosis.spec.event_log_directory, None
    labels = objects.namespace_labels.get(namespace, {"kubernetes.io/metadata.name": namespace})
    skipped = partial(_Skipped, f"{namespace}/{diagnosis.metadata.name}")
    if not status.phase.is_final:
        return skipped("it has not finished")
    if not (status.trace and status.spark_application_id):
        return skipped("its diagnosis has no trace: the controller missed the run, was too old, or ran out of space")
    if not directory:
        return skipped("it has no event log")
    try:
        recorded = unpack_environment(status.trace)
        if logs:
            directory = logs.replace("{namespace}", namespace)
        else:  # A tenant chose the directory, and it would be read with the user's own credentials.
            allowed = policy_for(objects.policies, labels, recorded.labels).spec.event_logs.allowed_for(namespace)
            if not is_allowed(directory, allowed):
                return skipped("no SparkPolicy that you can read allows its log's location; use --logs", directory)
        try:
            location = find_log(directory, status.spark_application_id, allowed)
            run = read_run(location, allowed) if location else None
        except InputError as error:
            return skipped("its event log cannot be read", str(error))
        # A plain pod's author chooses its Spark id, and could name another tenant's log in a shared directory.
        if not run or (diagnosis.spec.application_kind and namespace_of_run(run) != namespace):
            return skipped("its event log was not found; if it is mounted elsewhere, use --logs", directory)
        return build_trace(run, diagnosis, recorded, labels)
    except InputError as error:
        return skipped(str(error))


def _print_summary(results: list[_Exported | _Skipped], folder: Path, output: OutputFormat) -> None:
    written, kept = results.count(_Exported.WRITTEN), results.count(_Exported.ALREADY_THERE)
    skipped = [result for result in results if isinstance(result, _Skipped)]
    if output is OutputFormat.JSON:
        print_json({"runs": len(results), "written": written, "alreadyThere": kept, "skipped": to_builtins(skipped)})
        return
    print(
        f"Wrote {counted(written, 'trace')} to {printable(str(folder))}. "
        f"Of {counted(len(results), 'run')}, {kept} already exported and {len(skipped)} skipped."
    )
    for reason, count in Counter(skip.reason for skip in skipped).most_common():
        first = next(skip for skip in skipped if skip.reason == reason)
        example = printable(": ".join(filter(None, (first.run, first.detail))), 300)
        print(f"  Skipped {count}: {printable(reason)} (for example {example})")
