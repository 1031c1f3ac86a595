"""Opens and clears a running attempt's findings. A finding clears only once it has been absent for a while."""

from collections.abc import Collection, Sequence

from elbowroom.analysis.interference.findings import FindingKey, finding_key
from elbowroom.analysis.interference.slowdowns import SlowdownInterval
from elbowroom.api.diagnosis import DiagnosisStatus, FindingRecord, FindingState
from elbowroom.controller import diagnosis_status

CLEARING_POLLS = 4


class FindingTracker:
    def __init__(self, poll_seconds: float) -> None:
        self._clearing_seconds = CLEARING_POLLS * poll_seconds
        self._last_slow: dict[FindingKey, float] = {}
        self._began: dict[FindingKey, float] = {}

    def follow(
        self,
        status: DiagnosisStatus,
        slowed: Sequence[SlowdownInterval],
        going_on: Collection[FindingKey],
        evidence_since: float,
        now: float,
    ) -> DiagnosisStatus:
        """`slowed` has every spell in the evidence, worth telling or not."""
        seen: set[FindingKey] = set(map(finding_key, slowed))
        self._last_slow |= dict.fromkeys(going_on, now)
        for one in slowed:
            self._began[finding_key(one)] = min(one.began, self._began.get(finding_key(one), one.began))

        def followed(finding: FindingRecord) -> FindingRecord:
            subject = finding.reason, finding.node
            # One that a restarted controller did not see begin may rest on evidence that it never had.
            is_refuted = not (finding.measured or subject in seen) and self._began.get(subject, 0) >= evidence_since
            if subject in going_on and finding.state is not FindingState.WITHDRAWN:
                return finding.model_copy(update={"state": FindingState.ONGOING, "onsets": finding.clearings + 1})
            if now - self._last_slow.setdefault(subject, now) < self._clearing_seconds:
                return finding
            state = (
                FindingState.WITHDRAWN if is_refuted or finding.state is FindingState.WITHDRAWN else FindingState.OVER
            )
            return finding.model_copy(update={"state": state, "clearings": finding.onsets})

        return diagnosis_status.update(status, findings=list(map(followed, status.findings)))
