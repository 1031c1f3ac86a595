"""The cluster's recent moves, against which eviction budgets are checked. They are read from the diagnoses, so they
survive a restart."""

from elbowroom.api import names
from elbowroom.api.diagnosis import DiagnosisDigest, Move, SparkDiagnosis
from elbowroom.kube.informer import Informer
from elbowroom.scheduling.remediation.outcomes import failures_after_moves
from elbowroom.scheduling.thresholds import BUDGET_WINDOW_SECONDS, OUTCOME_RETENTION_SECONDS

_MoveKey = tuple[str | None, str, float]  # A diagnosis's namespace and name, and the move's time.
_JobKey = tuple[str | None, str]  # A namespace and a job.


class EvictionBudget:
    def __init__(self, diagnoses: Informer[DiagnosisDigest]) -> None:
        self._diagnoses = diagnoses
        self._recorded: dict[_MoveKey, Move] = {}
        self._revision = -1
        self._claimed: dict[_MoveKey, Move] = {}
        self._failures: dict[_JobKey, str] = {}
        self._unsaved_failures: dict[_JobKey, str] = {}

    def claim(self, namespace: str, diagnosis: str, move: Move) -> None:
        """Counts a move before the cache shows it, so that two attempts cannot both spend the last of a budget."""
        self._claimed[namespace, diagnosis, move.time.timestamp()] = move

    def unclaim(self, namespace: str, diagnosis: str, move: Move) -> None:
        self._claimed.pop((namespace, diagnosis, move.time.timestamp()), None)

    def record_failure(self, diagnosis: SparkDiagnosis) -> None:
        """Counts a failure after a move at once, because the next attempt can start before this one's diagnosis is
        saved."""
        self._unsaved_failures[diagnosis.metadata.namespace, diagnosis.spec.job] = diagnosis.metadata.name

    def failed_attempt(self, namespace: str, job: str) -> str | None:
        """The diagnosis of a run of this job that failed after a move, if there is one."""
        self._refresh()
        key = namespace, job[: names.MAX_JOB_NAME_LENGTH]
        return self._failures.get(key) or self._unsaved_failures.get(key)

    def moves(self, now: float) -> list[Move]:
        self._refresh()
        unseen = self._claimed.keys() - self._recorded.keys()
        self._claimed = {key: self._claimed[key] for key in unseen if now - key[2] < BUDGET_WINDOW_SECONDS}
        recent = (
            move for key, move in (self._claimed | self._recorded).items() if now - key[2] < OUTCOME_RETENTION_SECONDS
        )
        return sorted(recent, key=lambda move: move.time)

    def _refresh(self) -> None:
        if self._revision == self._diagnoses.revision:
            return
        self._revision = self._diagnoses.revision
        self._recorded = {
            (diagnosis.metadata.namespace, diagnosis.metadata.name, move.time.timestamp()): move
            for diagnosis in self._diagnoses.values()
            for move in diagnosis.status.moves
        }
        self._failures = failures_after_moves(self._diagnoses.values())
        self._unsaved_failures = {
            job: name for job, name in self._unsaved_failures.items() if self._diagnoses.get(name, job[0] or "")
        }
