"""`elbowroom diagnose`: explains from an event log why a run failed or what slowed it."""

import gc

import msgspec

from elbowroom.analysis.interference.detector import load_detector
from elbowroom.cli.options import EarlierOption, LogArgument
from elbowroom.cli.output import (
    OutputFormat,
    OutputOption,
    application_json,
    paragraph,
    print_json,
    print_notes,
    print_verdict,
    warn,
)
from elbowroom.cli.report.model import ReportFinding, RunReport, merge_diagnoses, verdict_of
from elbowroom.prediction.baseline import diagnose_logs
from elbowroom.spark.eventlog.reader import read_run, read_runs
from elbowroom.units import format_duration


def diagnose(log: LogArgument, earlier: EarlierOption = None, output: OutputOption = OutputFormat.TEXT) -> None:
    """Each finding has its cost, its evidence and advice. The command needs only the event log, and no cluster.
    Each application in an archive is diagnosed in turn.

    Examples:
      elbowroom diagnose /mnt/spark-events/spark-4f1c.zstd
      elbowroom diagnose today.zstd --earlier yesterday.zstd -o json
    """
    gc.freeze()  # A run has no cycles, and collections would scan it and all the modules again and again.
    gc.set_threshold(100_000)
    baseline, documents = [read_run(each, on_skip=warn) for each in earlier or []], []
    for number, run in enumerate(read_runs(log, warn)):
        diagnosis = diagnose_logs(run, load_detector(), baseline)
        if output is OutputFormat.JSON:
            found = {"findings": diagnosis.findings, "inconclusive": diagnosis.inconclusive, "notes": diagnosis.notes}
            documents.append({"application": application_json(run), **msgspec.to_builtins(found)})
        else:
            print(end="\n" * bool(number))
            _print_report(merge_diagnoses(msgspec.structs.replace(run, failed=diagnosis.root_cause), diagnosis))
    if documents:
        print_json(documents if len(documents) > 1 else documents[0])


def _print_report(report: RunReport) -> None:
    run = report.run
    print_verdict(verdict_of(report).headline, run)
    for rank, finding in enumerate(report.findings, start=1):
        impact = "caused the failure" if run.failed and rank == 1 else _cost(finding.lost_seconds, run.seconds)
        _print_finding(f"{rank}. {finding.reason}: {impact}", finding)
    if report.inconclusive:
        print_notes([f"It is not known whether other pods slowed the run: {report.inconclusive}."])
    for note in report.notes:
        _print_finding(f"Note: {note.reason} (no time lost)", note)


def _cost(seconds: float, runtime: float) -> str:
    share = f", {seconds / runtime:.0%} of the runtime" if 0 < seconds <= runtime else ""
    return f"{format_duration(seconds)} lost{share}"


def _print_finding(title: str, finding: ReportFinding) -> None:
    details = f"Evidence: {finding.message}", f"Advice:   {finding.advice}"
    print("", title, *(paragraph(detail, indent=3, hanging=10) for detail in details), sep="\n")
