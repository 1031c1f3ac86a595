"""Where core-hours were lost: by job, by node, and by problems that jobs share."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from statistics import median

from elbowroom.analysis.finding import Reason
from elbowroom.api.advice import JobWaste, SharedProblem, SlowNode
from elbowroom.prediction.numbers import rounded
from elbowroom.tuning.cluster.workload import HOUR, Job, PastUse
from elbowroom.tuning.job.grid import MIB_PER_CORE

UNUSED_CORES = "UnusedCores"
_SLOW = 1.2
_LEAST_JOBS = 3
_MOSTLY = 0.5
_OF_DATA = (Reason.SMALL_FILES, Reason.MISSING_STATISTICS)


def by_job(runs: Sequence[PastUse]) -> dict[Job, list[PastUse]]:
    grouped = defaultdict(list)
    for run in runs:
        grouped[run.job].append(run)
    return dict(sorted(grouped.items()))


def job_losses(runs: Sequence[PastUse]) -> list[JobWaste]:
    found = (_job_loss(job, its) for job, its in by_job(runs).items())
    return sorted((one for one in found if one.causes), key=lambda one: -one.lost_core_hours)


def _job_loss(job: Job, runs: list[PastUse]) -> JobWaste:
    lost: defaultdict[str, float] = defaultdict(float)
    for run in runs:
        lost[UNUSED_CORES] += run.unexplained_idle()
        for loss, seconds in run.core_seconds_lost():
            lost[str(loss.reason)] += seconds
    return JobWaste(
        job=str(job),
        runs=len(runs),
        core_hours=rounded(sum(one.usage.core_seconds for one in runs) / HOUR),
        lost_core_hours=rounded(sum(lost.values()) / HOUR),
        causes={name: rounded(lost[name] / HOUR) for name in sorted(lost, key=lambda one: -lost[one]) if lost[name]},
    )


def slow_nodes(runs: Sequence[PastUse]) -> list[SlowNode]:
    """Each job has one voice, or a frequent job with a fault of its own would condemn a node."""
    paces: defaultdict[str, defaultdict[Job, list[float]]] = defaultdict(lambda: defaultdict(list))
    for run in runs:
        for node, pace in run.usage.paces.items():
            paces[node][run.job].append(pace)
    found = []
    for node, its in sorted(paces.items()):
        usual = [median(one) for one in its.values()]
        if (slowed := sum(pace >= _SLOW for pace in usual)) >= _LEAST_JOBS and slowed > _MOSTLY * len(usual):
            found.append(SlowNode(node=node, slowed_jobs=slowed, jobs=len(usual), slowdown=round(median(usual), 2)))
    return sorted(found, key=lambda one: (-one.slowed_jobs, -one.slowdown))


def problems(runs: Sequence[PastUse]) -> list[SharedProblem]:
    lost: defaultdict[tuple[str, str], float] = defaultdict(float)
    reached: defaultdict[tuple[str, str], Counter[Job]] = defaultdict(Counter)
    for run in runs:
        costs = list(_problems_of(run))
        for problem, seconds in costs:
            lost[problem] += seconds
        for problem in dict(costs):
            reached[problem][run.job] += 1
    found = [
        SharedProblem(
            reason=reason,
            subject=subject,
            jobs=len(jobs),
            runs=jobs.total(),
            core_hours=rounded(lost[reason, subject] / HOUR),
            example=str(min(jobs)),
        )
        for (reason, subject), jobs in sorted(reached.items())
    ]
    return sorted(found, key=lambda one: (-one.jobs, -one.core_hours))


def _problems_of(run: PastUse) -> Iterator[tuple[tuple[str, str], float]]:
    usage = run.usage
    for loss, seconds in run.core_seconds_lost():
        if loss.reason in _OF_DATA:
            yield (str(loss.reason), loss.subject or f"files of {run.job}"), seconds
    if (idle := run.unexplained_idle()) > _MOSTLY * usage.core_seconds:
        yield (UNUSED_CORES, usage.sizing), idle
    if usage.unused_memory_seconds > _MOSTLY * usage.memory_seconds:
        yield (str(Reason.UNUSED_MEMORY), usage.sizing), usage.unused_memory_seconds * 1024 / MIB_PER_CORE
