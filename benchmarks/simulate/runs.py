"""The runs to score on, as traces, and the scenario that stands for each policy."""

from collections.abc import Iterator, Sequence
from random import Random

from msgspec.structs import replace

from benchmarks.placement import manifests
from benchmarks.placement.plan import BEFORE, MID_RUN, Arm
from benchmarks.placement.records import Job, Trial, load_all
from benchmarks.simulate.pairs import Played
from benchmarks.simulate.plan import RECORDS
from benchmarks.simulate.rebuilt import rebuilt
from benchmarks.simulate.synthetic import made_up_nodes, made_up_run, placed
from elbowroom.api.diagnosis import DiagnosisSpec, DiagnosisStatus, SparkDiagnosis
from elbowroom.api.meta import ObjectMeta
from elbowroom.api.policy import SparkPolicy
from elbowroom.simulation.export import build_trace
from elbowroom.simulation.options import ScoringStrategy
from elbowroom.simulation.scenario import SimulationScenario
from elbowroom.simulation.trace import RunEnvironment, Trace, unpack_environment

# The others' readings lack the link, and the baseline's evictions are in no diagnosis.
_REUSED_SCENES, _REUSED_ARMS = (BEFORE.name, MID_RUN.name, "python", "two-jobs"), (Arm.DEFAULT, Arm.ELBOWROOM)


def scenario_of(arm: Arm) -> SimulationScenario:
    policy = SparkPolicy.model_validate({"metadata": {"name": arm}} | manifests.policy(arm))
    return SimulationScenario(
        policies=(policy,), scheduler=ScoringStrategy.BIN_PACKING if arm is Arm.BIN_PACKING else ScoringStrategy.SPREAD
    )


def scenarios_of(runs: Sequence[Played]) -> dict[str, SimulationScenario]:
    return {policy: scenario_of(Arm(policy)) for policy in sorted({one.policy for one in runs})}


def lab_runs() -> list[Played]:
    trials = (trial for batch in load_all(RECORDS) for trial in batch.trials)
    return [_played(trial, trial.scene.name, trial.scene.workload) for trial in trials]


def placement_runs() -> Iterator[Played]:
    """Each batch is a job of its own, since the host's speed changed between them."""
    for batch in (one for one in load_all() if one.name in _REUSED_SCENES):
        scene = f"{batch.name}-{batch.repeat}"
        yield from (_played(trial, scene, scene) for trial in batch.trials if trial.arm in _REUSED_ARMS)


def synthetic_runs() -> Iterator[Played]:
    random = Random(0)
    for number in range(12):
        cluster = made_up_nodes(8, random)
        for turn, policy in enumerate((Arm.DEFAULT, Arm.ELBOWROOM, Arm.RANDOM)):
            own = placed(cluster, 4, policy, random)
            trace = made_up_run(number, number % 4, 10_000 * (3 * number + turn), own, cluster, policy)
            yield Played(str(number), policy, [trace])


def _played(trial: Trial, scene: str, job_name: str) -> Played:
    return Played(scene, trial.arm, [_trace(trial, job, job_name) for job in trial.jobs])


def _trace(trial: Trial, job: Job, job_name: str) -> Trace:
    name, status = f"run-{job.applied:.0f}", DiagnosisStatus.model_validate(job.diagnosis)
    seen = unpack_environment(status.trace) if status.trace else rebuilt(trial, job)
    spec = DiagnosisSpec(application=name, application_uid=job.uid, submission="", job=job_name)
    diagnosis = SparkDiagnosis(metadata=ObjectMeta(name=name, namespace="spark"), spec=spec, status=status)
    return build_trace(job.run, diagnosis, _until(seen, max(one.run.ended for one in trial.jobs)), {})


def _until(seen: RunEnvironment, end: float) -> RunEnvironment:
    """The recorder ends a neighbour with the run. Under a policy that made the run longer, it would have stayed."""
    until = min(seen.until, int(end - seen.submitted))
    nodes = [replace(node, background=[one for one in node.background if one.since < until]) for node in seen.nodes]
    return replace(seen, until=until, nodes=nodes)
