"""Reads the SparkDiagnosis that goes with a log, and names the page."""

import re
from pathlib import Path

import pydantic

from elbowroom.api.diagnosis import DiagnosisStatus, SparkDiagnosis
from elbowroom.cli.files import first_mistake, read_objects
from elbowroom.errors import InputError
from elbowroom.spark.run import Run
from elbowroom.text import printable

_HOW = "save one with: kubectl get sparkdiagnosis NAME -o yaml"


def read_diagnoses(path: Path) -> list[SparkDiagnosis]:
    try:
        return [SparkDiagnosis.model_validate(one) for one in read_objects(path, SparkDiagnosis.KIND.kind, _HOW)]
    except pydantic.ValidationError as error:
        raise first_mistake(error) from None


def status_for(run: Run, diagnoses: list[SparkDiagnosis]) -> DiagnosisStatus:
    if own := next((one for one in diagnoses if one.status.spark_application_id == run.id), None):
        return own.status
    ours, theirs = printable(run.id, 100), diagnoses[0].status.spark_application_id
    if len(diagnoses) > 1:
        raise InputError(f"none of its {len(diagnoses)} diagnoses is of this log's run, {ours}")
    other = printable(theirs, 100) if theirs else "one that never started"
    raise InputError(f"is the diagnosis of another run: {other}, where the log is of {ours}")


def default_name(run: Run) -> str:
    """The log's author chooses the id, so only plain characters of it are kept, behind a prefix."""
    words = re.findall(r"[A-Za-z0-9_]+", f"{run.id} {run.attempt or ''}")
    return f"elbowroom-{'-'.join(words)[:100] or 'report'}.html"
