"""Lists the usage of finished runs and the tuning state of jobs, from which cluster advice is computed."""

import zlib
from collections.abc import Iterator, Mapping
from contextlib import suppress

import msgspec
from msgspec import Raw, Struct, field
from pydantic import ValidationError

from elbowroom.api import names
from elbowroom.api.core import MetadataView, View
from elbowroom.api.diagnosis import FindingState, RunUsage
from elbowroom.api.runtime_model import RuntimeModel
from elbowroom.api.summaries import SavingsSummary
from elbowroom.api.tuning import TuningState
from elbowroom.kube.client import KubeClient
from elbowroom.kube.informer import list_once
from elbowroom.tuning.cluster.history import ClusterHistory, FindingCost, JobKey, JobState, UsageRecord


class _Finding(View):
    reason: str
    lost_seconds: float
    subject: str | None = None
    fatal: bool = False
    state: str = FindingState.OVER


class _Status(View):
    policy: str | None = None
    findings: list[_Finding] = field(default_factory=list)
    savings: SavingsSummary | None = None
    usage: Raw = field(default_factory=Raw)
    tuning: Raw = field(default_factory=Raw)
    model: Raw = field(default_factory=Raw)


class _Spec(View):
    job: str


class _Resource(View):
    """A SparkDiagnosis or a SparkProfile."""

    metadata: MetadataView
    spec: _Spec
    status: _Status = field(default_factory=_Status)

    @property
    def job(self) -> JobKey:
        return JobKey(self.metadata.namespace, self.spec.job)


class _JobStates(Mapping[JobKey, JobState]):
    """Tuning states and models by job. They are kept as compressed JSON until read."""

    def __init__(self, texts: dict[JobKey, tuple[bytes, bytes]]) -> None:
        self._texts = texts

    def __getitem__(self, job: JobKey) -> JobState:
        tuning, model = map(zlib.decompress, self._texts[job])
        try:
            return JobState(
                TuningState.model_validate_json(tuning), RuntimeModel.model_validate_json(model) if model else None
            )
        except ValidationError:  # Someone has edited it.
            raise KeyError(job) from None

    def __iter__(self) -> Iterator[JobKey]:
        return iter(self._texts)

    def __len__(self) -> int:
        return len(self._texts)


class _Run(Struct, frozen=True):
    policy: str | None
    job: JobKey
    usage: bytes  # JSON, which takes a tenth of the model's memory.
    losses: list[FindingCost]
    savings: SavingsSummary | None


class UsageRecords(Struct, frozen=True):
    """The controller passes these to its worker still packed."""

    runs: list[_Run]
    jobs: Mapping[JobKey, JobState]

    def workload(self, policy: str | None = None, since: float = 0) -> ClusterHistory:
        records = []
        for run in (run for run in self.runs if policy in (None, run.policy)):
            with suppress(ValidationError):  # Someone has edited it.
                records.append(UsageRecord(run.job, RunUsage.model_validate_json(run.usage), run.losses, run.savings))
        return ClusterHistory([record for record in records if record.usage.started >= since], self.jobs)


async def list_usage_records(cluster: KubeClient, namespace: str | None, *, from_cache: bool = False) -> UsageRecords:
    runs = await list_once(cluster, names.SPARK_DIAGNOSIS, _decode_run, namespace, from_cache=from_cache)
    jobs = await list_once(cluster, names.SPARK_PROFILE, _decode_job, namespace, from_cache=from_cache)
    return UsageRecords(list(filter(None, runs)), _JobStates(dict(filter(None, jobs))))


def _decode_run(body: bytes) -> _Run | None:
    record = msgspec.json.decode(body, type=_Resource)
    if not (usage := bytes(record.status.usage)):
        return None
    current = (finding for finding in record.status.findings if finding.state != FindingState.WITHDRAWN)
    losses = [
        FindingCost(finding.reason, max(finding.lost_seconds, 0), finding.subject, finding.fatal) for finding in current
    ]
    return _Run(record.status.policy, record.job, usage, losses, record.status.savings)


def _decode_job(body: bytes) -> tuple[JobKey, tuple[bytes, bytes]] | None:
    record = msgspec.json.decode(body, type=_Resource)
    tuning, model = bytes(record.status.tuning), bytes(record.status.model)
    return (record.job, (zlib.compress(tuning, 1), zlib.compress(model, 1))) if tuning else None
