"""The cluster's recent moves and resizes, against which budgets are checked. They are read from the diagnoses, so they
survive a restart."""

from elbowroom.api import names
from elbowroom.api.diagnosis import Move, Resize, SparkDiagnosis
from elbowroom.api.diagnosis_digest import DiagnosisDigest
from elbowroom.kube.informer import Informer
from elbowroom.scheduling.remediation.outcomes import failures_after_moves
from elbowroom.scheduling.thresholds import BUDGET_WINDOW_SECONDS, OUTCOME_RETENTION_SECONDS

_Action = Move | Resize
_ActionKey = tuple[str | None, str, str, float]  # A diagnosis's namespace and name, and the action's executor and time.
_JobKey = tuple[str | None, str]  # A namespace and a job.


class RemedyBudget:
    def __init__(self, diagnoses: Informer[DiagnosisDigest]) -> None:
        self._diagnoses = diagnoses
        self._recorded: dict[_ActionKey, _Action] = {}
        self._revision = -1
        self._claimed: dict[_ActionKey, _Action] = {}
        self._failures: dict[_JobKey, str] = {}
        self._unsaved_failures: dict[_JobKey, str] = {}

    def claim(self, namespace: str, diagnosis: str, action: _Action) -> None:
        """Counts an action before the cache shows it, so that two attempts cannot both spend the last of a budget."""
        self._claimed[_key(namespace, diagnosis, action)] = action

    def unclaim(self, namespace: str, diagnosis: str, action: _Action) -> None:
        self._claimed.pop(_key(namespace, diagnosis, action), None)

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
        return [action for action in self._recent(now) if isinstance(action, Move)]

    def resizes(self, now: float) -> list[Resize]:
        return [action for action in self._recent(now) if isinstance(action, Resize)]

    def _recent(self, now: float) -> list[_Action]:
        self._refresh()
        unseen = self._claimed.keys() - self._recorded.keys()
        self._claimed = {key: self._claimed[key] for key in unseen if now - key[-1] < BUDGET_WINDOW_SECONDS}
        actions = (self._claimed | self._recorded).items()
        recent = (action for key, action in actions if now - key[-1] < OUTCOME_RETENTION_SECONDS)
        return sorted(recent, key=lambda action: action.time)

    def _refresh(self) -> None:
        if self._revision == self._diagnoses.revision:
            return
        self._revision = self._diagnoses.revision
        self._recorded = {
            _key(diagnosis.metadata.namespace, diagnosis.metadata.name, action): action
            for diagnosis in self._diagnoses.values()
            for actions in (diagnosis.status.moves, diagnosis.status.resizes)
            for action in actions
        }
        self._failures = failures_after_moves(self._diagnoses.values())
        self._unsaved_failures = {
            job: name for job, name in self._unsaved_failures.items() if self._diagnoses.get(name, job[0] or "")
        }


def _key(namespace: str | None, diagnosis: str, action: _Action) -> _ActionKey:
    return namespace, diagnosis, action.executor, action.time.timestamp()
