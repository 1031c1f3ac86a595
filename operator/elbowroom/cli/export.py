"""`elbowroom export`: the cluster's ended runs, as traces for `elbowroom simulate`."""

import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer
from msgspec import Struct
from msgspec.structs import replace

from elbowroom.api import names
from elbowroom.api.core import Labels, PartialObjectMetadata
from elbowroom.api.diagnosis import SparkDiagnosis
from elbowroom.api.policy import SparkPolicy, policy_for
from elbowroom.cli.cluster import Session, Target, ask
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
from elbowroom.text import counted, printable

# MERGED: Writes a trace for each ended run, from its SparkDiagnosis and its event log. Safe to interrupt and to repeat.

WRITTEN, KEPT = "written", "already there"


class ExportSources(Struct, frozen=True):
    diagnoses: list[SparkDiagnosis]
    policies: list[SparkPolicy]
    namespaces: dict[str, Labels]


class ExportResult(Struct, frozen=True):
    run: str
    result: str  # WRITTEN, KEPT, or why it was skipped.
    detail: str = ""


class _SkipError(Exception):
    def __init__(self, reason: str, detail: str = "") -> None:
        self.reason, self.detail = reason, detail


async def gather_sources(session: Session) -> ExportSources:
    diagnoses = await session.all_of(names.SPARK_DIAGNOSIS, SparkDiagnosis.model_validate_json)
    try:
        policies = await list_once(session.cluster, names.SPARK_POLICY, SparkPolicy.model_validate_json)
        namespaces = await list_once(session.cluster, names.NAMESPACE, decoder_for(PartialObjectMetadata))
    except ApiError as error:
        if error.status != 403:  # Whoever may see one namespace can still export it, with --logs.
            raise
        policies, namespaces = [], []
    return ExportSources(diagnoses, policies, {one.metadata.name: one.metadata.labels for one in namespaces})


def export_traces(holdings: ExportSources, folder: Path, logs: str | None) -> Iterator[ExportResult]:
    """`logs` is where the user says that the event logs are, in place of each application's own directory."""
    for diagnosis in holdings.diagnoses:
        namespace, name = diagnosis.metadata.namespace or "", diagnosis.metadata.name
        if trace_path(folder, namespace, name).exists():
            yield ExportResult(f"{namespace}/{name}", KEPT)
            continue
        try:
            trace = _trace(diagnosis, holdings, logs)
        except _SkipError as skip:
            yield ExportResult(f"{namespace}/{name}", skip.reason, skip.detail)
        else:
            write_trace(folder, trace)
            yield ExportResult(f"{namespace}/{name}", WRITTEN)


def _trace(diagnosis: SparkDiagnosis, holdings: ExportSources, logs: str | None) -> Trace:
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
        seen = unpack_environment(status.trace)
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
        return build_trace(run, diagnosis, seen, labels)
    except InputError as error:
        raise _SkipError(str(error)) from None


def export(
    folder: Annotated[Path, typer.Argument(metavar="FOLDER", help="Where the traces go.")] = Path("traces"),
    since: SinceOption = None,
    logs: Annotated[
        str | None, typer.Option(metavar="LOCATION", help="Where the event logs are, if not where the jobs say.")
    ] = None,
    namespace: OnlyNamespaceOption = None,
    all_namespaces: AllNamespacesOption = False,
    context: ContextOption = None,
    kubeconfig: KubeconfigOption = None,
    output: OutputOption = OutputFormat.TEXT,
) -> None:
    """Join each ended run's event log to its SparkDiagnosis, as a trace. Safe to interrupt and to repeat."""

    earliest = parse_since(since, time.time()) if since else 0
    holdings = ask(Target(namespace, all_namespaces or namespace is None, context, kubeconfig), gather_sources)
    began = ((one, one.metadata.creation_timestamp) for one in holdings.diagnoses)
    holdings = replace(holdings, diagnoses=[one for one, moment in began if moment and moment.timestamp() >= earliest])
    with error_prefix(str(folder)):
        try:
            folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"cannot be made a folder: {error.strerror}") from None
        done = with_progress(export_traces(holdings, folder, logs), len(holdings.diagnoses))
    _summarize(done, folder, output)


def _summarize(runs: "list[ExportResult]", folder: Path, output: OutputFormat) -> None:

    counts = Counter(one.result for one in runs)
    skipped = [one for one in runs if one.result not in (WRITTEN, KEPT)]
    if output is OutputFormat.JSON:
        listed = [{"run": one.run, "reason": one.result, "detail": one.detail} for one in skipped]
        print_json({"runs": len(runs), "written": counts[WRITTEN], "alreadyThere": counts[KEPT], "skipped": listed})
        return
    print(
        f"Of {counted(len(runs), 'run')}: {counts[WRITTEN]} written to {printable(str(folder))}, "
        f"{counts[KEPT]} already there, {len(skipped)} skipped."
    )
    for reason, first in {one.result: one for one in reversed(skipped)}.items():
        example = ": ".join(filter(None, (first.run, first.detail)))
        print(f"  Skipped {counts[reason]}: {printable(reason)} ({printable(example, 300)})")
