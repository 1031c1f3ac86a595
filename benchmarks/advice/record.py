"""Runs each planted job with real Spark, diagnoses it, follows the printed advice, and runs it again."""

import argparse
import contextlib
import re
import shutil
import tempfile
from pathlib import Path

from msgspec import Struct

from benchmarks.advice.cases import CASES, Case, follow, script_of
from benchmarks.recording import ALL_RECORDS, record_missing
from elbowroom.analysis.diagnose import diagnose
from elbowroom.analysis.finding import Finding, Reason
from elbowroom.spark.eventlog.reader import read_run
from elbowroom.spark.run import Run
from lab.cache import LabError
from lab.local_spark import as_options, last_log, logging_options, prepare_scratch, submit
from lab.programs import SPARK_3_VERSION, SPARK_VERSION

RECORDS = ALL_RECORDS / "advice"
_TIMEOUT_SECONDS = 240
_KEPT_SETTINGS = re.compile(r"spark\.(?:sql\.(?!warehouse)|reducer\.|master$|driver\.(?:memory|extraJavaOptions)$)")


class Trial(Struct):
    case: str
    planted: Run
    advice: str = ""  # Empty if the problem was not found.
    seconds_after: float | None = None  # None if the advice could not be followed.


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help="all by default")
    parser.add_argument("--spark", choices=(SPARK_VERSION, SPARK_3_VERSION), help="both by default")
    options = parser.parse_args()
    versions = [options.spark] if options.spark else [SPARK_VERSION, SPARK_3_VERSION]
    batches = {f"{name}-{version}": (name, version) for version in versions for name in options.cases or CASES}
    record_missing(RECORDS, batches, contextlib.nullcontext, lambda _, batch: record(*batch))


def finding_of(run: Run, reason: Reason) -> Finding | None:
    return next((finding for finding in diagnose(run).findings if finding.reason is reason), None)


def working_seconds(run: Run) -> float:
    """The runtime without Spark's start, which no advice changes."""
    return run.ended - min(task.launched for task in run.tasks)


def record(name: str, version: str) -> Trial:
    case = CASES[name]
    with tempfile.TemporaryDirectory(prefix="advice-") as folder:
        prepare_scratch(scratch := Path(folder), version)
        if case.preparation:
            _submit(scratch, case.preparation, case.settings)
        planted, result = _run(scratch, case)
        if not (finding := finding_of(planted, case.reason)):
            return Trial(name, planted)
        if not (fixed := follow(case, finding.advice)):
            return Trial(name, planted, finding.advice)
        if fixed.preparation != case.preparation:
            _submit(scratch, fixed.preparation, fixed.settings)
        elif not case.preparation:
            shutil.rmtree(scratch / "spark-warehouse", ignore_errors=True)
        after, result_after = _run(scratch, fixed)
    if result_after != result:
        raise LabError(f"following the advice changed the result of {name} from {result} to {result_after}")
    return Trial(name, planted, finding.advice, working_seconds(after))


def _run(scratch: Path, case: Case) -> tuple[Run, str]:
    result = _submit(scratch, case.job, case.settings)
    log = last_log(scratch)
    assert log
    log.write_text(log.read_text().replace(str(scratch), "/job"))
    run = read_run(str(log))
    run.settings = {name: value for name, value in run.settings.items() if _KEPT_SETTINGS.match(name)}
    run.command, run.other_settings = "", {}
    return run, result


def _submit(scratch: Path, code: str, settings: dict[str, str]) -> str:
    (scratch / "job.py").write_text(script_of(code))
    master = ["--master", settings.get("spark.master", "local[2]")]
    status, output = submit(
        scratch, [*master, *logging_options(scratch), *as_options(settings), "job.py"], _TIMEOUT_SECONDS
    )
    if status:
        raise LabError(f"the job failed:\n{output[-3000:]}")
    return (scratch / "result").read_text()


if __name__ == "__main__":
    main()
