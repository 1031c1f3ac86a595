"""Tracks whether each finding of a running attempt is ongoing, over or withdrawn."""

from collections.abc import Collection, Sequence

from elbowroom.analysis.interference.findings import FindingKey, finding_key
from elbowroom.analysis.interference.slowdowns import SlowdownInterval
from elbowroom.api.diagnosis import DiagnosisStatus, FindingRecord, FindingState
from elbowroom.controller import diagnosis_status

CLEARING_POLLS = 4


class FindingTracker:
    """Clears a finding only after it has been absent for CLEARING_POLLS polls, so that it does not flap."""

    def __init__(self, poll_seconds: float) -> None:
        self._clearing_seconds = CLEARING_POLLS * poll_seconds
        self._last_slow: dict[FindingKey, float] = {}
        self._first_seen: dict[FindingKey, float] = {}

    def update(
        self,
        status: DiagnosisStatus,
        slowdowns: Sequence[SlowdownInterval],
        ongoing: Collection[FindingKey],
        evidence_since: float,
        now: float,
    ) -> DiagnosisStatus:
        """Advances every finding's state. `slowdowns` holds every interval in the evidence, including those too small
        to report."""
        in_evidence: set[FindingKey] = set(map(finding_key, slowdowns))
        self._last_slow |= dict.fromkeys(ongoing, now)
        for slowdown in slowdowns:
            first_seen = self._first_seen.get(finding_key(slowdown), slowdown.began)
            self._first_seen[finding_key(slowdown)] = min(slowdown.began, first_seen)

        def advance(finding: FindingRecord) -> FindingRecord:
            key = finding.reason, finding.node
            # A finding from before a restart may rest on evidence that this controller never had, so it is not refuted.
            is_gone = key not in in_evidence and self._first_seen.get(key, 0) >= evidence_since
            has_other_reason = any(reason and node == finding.node for reason, node in in_evidence)
            is_refuted = is_gone and (has_other_reason or not finding.measured)
            if key in ongoing and finding.state is not FindingState.WITHDRAWN:
                return finding.model_copy(update={"state": FindingState.ONGOING, "onsets": finding.clearings + 1})
            if now - self._last_slow.setdefault(key, now) < self._clearing_seconds:
                return finding
            state = (
                FindingState.WITHDRAWN if is_refuted or finding.state is FindingState.WITHDRAWN else FindingState.OVER
            )
            return finding.model_copy(update={"state": state, "clearings": finding.onsets})

        return diagnosis_status.update(status, findings=list(map(advance, status.findings)))
