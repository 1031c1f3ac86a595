"""The cluster's recent moves. They are read from the diagnoses, so that budgets survive a restart."""

from elbowroom.api.diagnosis import DiagnosisDigest, Move
from elbowroom.kube.cache import Cache
from elbowroom.place.moves import BUDGET_SECONDS, MEMORY_SECONDS

_Key = tuple[str | None, str, float]  # A diagnosis's namespace and name, and the move's time.


class Ledger:
    def __init__(self, diagnoses: Cache[DiagnosisDigest]) -> None:
        self._diagnoses = diagnoses
        self._recorded: dict[_Key, Move] = {}
        self._version = -1
        self._claimed: dict[_Key, Move] = {}

    def claim(self, namespace: str, diagnosis: str, move: Move) -> None:
        """Counts a move before the cache shows it, so that two attempts cannot both take a budget's last."""
        self._claimed[namespace, diagnosis, move.time.timestamp()] = move

    def withdraw(self, namespace: str, diagnosis: str, move: Move) -> None:
        self._claimed.pop((namespace, diagnosis, move.time.timestamp()), None)

    def moves(self, now: float) -> list[Move]:
        if self._version != self._diagnoses.changes:
            self._version = self._diagnoses.changes
            self._recorded = {
                (one.metadata.namespace, one.metadata.name, move.time.timestamp()): move
                for one in self._diagnoses.values()
                for move in one.status.moves
            }
        unseen = self._claimed.keys() - self._recorded.keys()
        self._claimed = {key: self._claimed[key] for key in unseen if now - key[2] < BUDGET_SECONDS}
        recent = (move for key, move in (self._claimed | self._recorded).items() if now - key[2] < MEMORY_SECONDS)
        return sorted(recent, key=lambda move: move.time)
