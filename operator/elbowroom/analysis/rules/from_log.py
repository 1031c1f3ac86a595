"""The diagnosis of a run from event logs alone."""

from collections.abc import Iterable

from elbowroom.analysis.finding import Diagnosis, is_disturbed
from elbowroom.analysis.interference.causes import find_slowed
from elbowroom.analysis.interference.detector import Detector
from elbowroom.analysis.interference.explain import explain
from elbowroom.analysis.rules.ranked import ranked
from elbowroom.api.profile import JobHistory
from elbowroom.prediction.history import record_run
from elbowroom.spark.run import Run


def diagnosis_of(run: Run, detector: Detector, earlier: Iterable[Run] = ()) -> Diagnosis:
    history = JobHistory()
    for one in earlier:
        disturbed = is_disturbed(explain(one, find_slowed(one, detector, {}, {})).findings, one.seconds)
        history = record_run(history, one, input_size=None, contended=disturbed)
    return ranked(run, explain(run, find_slowed(run, detector, {}, history.habits)), history=history)
