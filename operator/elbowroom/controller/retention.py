"""Which diagnoses and profiles have had their time."""

from collections.abc import Iterable, Mapping

from elbowroom.api.diagnosis import DiagnosisDigest
from elbowroom.api.policy import DEFAULT_POLICY, SparkPolicy
from elbowroom.api.profile import PackedProfile
from elbowroom.scheduling.remediation.outcomes import failures_after_moves
from elbowroom.units import parse_duration

MOST_DIAGNOSES = 20_000
PROFILE_SECONDS = 400 * 86400  # So that a yearly job is still known.


def expired_diagnoses(
    diagnoses: Iterable[DiagnosisDigest], policies: Mapping[str, SparkPolicy], now: float, most: int = MOST_DIAGNOSES
) -> list[DiagnosisDigest]:
    """Those past their policy's retention, and the oldest of any beyond `most`.

    Never one that has not ended, nor the record of a failure that keeps a job from being moved again.
    """
    everything = list(diagnoses)
    kept = {(namespace, name) for (namespace, _), name in failures_after_moves(everything).items()}
    others = (one for one in everything if (one.metadata.namespace, one.metadata.name) not in kept)
    ended = [(one.status.ended.timestamp(), one) for one in others if one.status.ended]
    ended.sort(key=lambda pair: pair[0])

    def retention(diagnosis: DiagnosisDigest) -> float:
        return parse_duration(policies.get(diagnosis.status.policy or "", DEFAULT_POLICY).spec.diagnoses.retention)

    surplus = len(everything) - most
    return [one for rank, (time, one) in enumerate(ended) if rank < surplus or now - time > retention(one)]


def expired_profiles(profiles: Iterable[PackedProfile], now: float) -> list[PackedProfile]:
    return [one for one in profiles if one.updated and now - one.updated.timestamp() > PROFILE_SECONDS]
