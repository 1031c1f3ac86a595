"""Which logs a backfill takes, and whose profile each one joins."""

import zlib
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime

from msgspec import Struct

from elbowroom.api.applications.identity import generated_job, job_name
from elbowroom.api.policy import SparkPolicy, policy_for
from elbowroom.errors import InputError
from elbowroom.spark.eventlog.access import is_allowed
from elbowroom.spark.eventlog.stores import EventLogInfo
from elbowroom.spark.identity import job_of_run
from elbowroom.spark.run import Run
from elbowroom.text import printable
from elbowroom.units import parse_duration

_DRIVER_LABEL = "spark.kubernetes.driver.label."


class Sighting(Struct, frozen=True):
    """What the cluster knows of a run and its log does not: annotations do not reach Spark's settings."""

    job: str
    input_size: float | None
    is_followed: bool = False


class Facts(Struct, frozen=True, kw_only=True):
    namespaces: Mapping[str, Mapping[str, str]]  # Their labels.
    policies: Sequence[SparkPolicy]
    sightings: Mapping[tuple[str, str], Sighting]  # By namespace and Spark's id.
    generated: frozenset[tuple[str, str]] = frozenset()  # The namespaces and names of the jobs that use generateName.
    namespace: str | None = None  # As the user gave it, like the job.
    job: str | None = None


class Destination(Struct, frozen=True, kw_only=True):
    namespace: str
    job: str
    input_size: float | None
    allowed: list[str] | None


def parse_since(text: str, now: float) -> float:
    try:
        return now - parse_duration(text)
    except InputError:
        pass
    try:
        moment = datetime.fromisoformat(text.strip().upper())
    except ValueError:
        raise InputError(f'--since: "{printable(text, 40)}" is not an age like 30d or a date like 2026-01-31') from None
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()


def share_of(entries: Iterable[EventLogInfo], since: float, shard: int, shards: int) -> list[EventLogInfo]:
    """Oldest first. A log's shard follows from its location, so shards agree though they list at different times."""
    recent = (entry for entry in entries if entry.modified >= since or not entry.modified)
    ours = (entry for entry in recent if zlib.crc32(entry.location.encode(errors="replace")) % shards == shard)
    return sorted(ours, key=lambda entry: (entry.modified, entry.location))


def destination_of(head: Run, location: str, facts: Facts) -> Destination | str:
    """Or why the log is skipped. A log is a tenant's word, so its namespace must be one that may keep logs there."""
    stated = head.settings.get("spark.kubernetes.namespace", "").strip() or None
    namespace, allowed = facts.namespace or stated, None
    if namespace is None:
        return "names no Kubernetes namespace; give one with --namespace"
    if stated not in (None, namespace):
        return "ran in another namespace"
    if namespace not in facts.namespaces:
        return f"ran in the namespace {printable(namespace, 63)}, which this cluster does not have"
    if not facts.namespace:
        labels = {k.removeprefix(_DRIVER_LABEL): v for k, v in head.settings.items() if k.startswith(_DRIVER_LABEL)}
        allowed = policy_for(facts.policies, facts.namespaces[namespace], labels).spec.event_logs.allowed_for(namespace)
        if not is_allowed(location, allowed):
            return f"is where no SparkPolicy allows logs of {namespace}; allow it, or give --namespace {namespace}"
    seen = facts.sightings.get((namespace, head.id)) or Sighting(_job_of(head, namespace, facts), None)
    if seen.is_followed:
        return "is being followed by the controller"
    job = job_name(head.name, {}, facts.job) if facts.job else seen.job
    return Destination(namespace=namespace, job=job, input_size=seen.input_size, allowed=allowed)


def _job_of(head: Run, namespace: str, facts: Facts) -> str:
    job = job_of_run(head)
    generated = generated_job(job)
    return generated if generated and (namespace, generated) in facts.generated else job
