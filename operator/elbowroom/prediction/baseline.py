"""The diagnosis of a run from event logs alone."""

from collections.abc import Iterable

from elbowroom.analysis.diagnose import ranked
from elbowroom.analysis.finding import Diagnosis, is_disturbed
from elbowroom.analysis.interference.detector import Detector
from elbowroom.analysis.interference.findings import interference_findings
from elbowroom.analysis.interference.slowdowns import find_slowdowns
from elbowroom.api.profile import JobHistory
from elbowroom.prediction.history import record_run
from elbowroom.spark.run import Run


def diagnose_logs(run: Run, detector: Detector, earlier: Iterable[Run] = ()) -> Diagnosis:
    history = JobHistory()
    for one in earlier:
        disturbed = is_disturbed(
            interference_findings(one, find_slowdowns(one, detector, {}, {})).findings, one.seconds
        )
        history = record_run(history, one, input_size=None, contended=disturbed)
    return ranked(run, interference_findings(run, find_slowdowns(run, detector, {}, history.habits)), history=history)
