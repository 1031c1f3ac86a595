"""What is recorded: each scene under three or four policies, in a seeded random order."""

from collections.abc import Iterator, Sequence
from random import Random

from msgspec.structs import replace

from benchmarks.placement import manifests
from benchmarks.placement.dataset import BEFORE, MID_RUN, Arm, Batch, Experiment, Job, Trial, load_recordings
from benchmarks.placement.manifests import PREFERRED_NODE
from benchmarks.recording import ALL_RECORDS
from benchmarks.simulate.cross_validation import PolicyRun
from benchmarks.simulate.reconstruction import reconstruct_conditions
from benchmarks.simulate.synthetic import place_executors, synthetic_nodes, synthetic_trace
from elbowroom.api.diagnosis import DiagnosisSpec, DiagnosisStatus, SparkDiagnosis
from elbowroom.api.meta import ObjectMeta
from elbowroom.api.policy import SparkPolicy
from elbowroom.simulation.export import build_trace
from elbowroom.simulation.options import ScoringStrategy
from elbowroom.simulation.scenario import SimulationScenario
from elbowroom.simulation.trace import RunEnvironment, Trace, unpack_environment

RECORDS = ALL_RECORDS / "simulate"
POLICIES = (Arm.DEFAULT, Arm.ELBOWROOM, Arm.BIN_PACKING, Arm.RANDOM, Arm.HOLD)

_BEFORE = Experiment(name="before", workload="digest", work=30, neighbour="cpu")
_PAIR = Experiment(name="pair", workload="digest", work=50, executors=2)
_MID_RUN = Experiment(
    name="mid-run", workload="digest", work=75, neighbour="cpu", arrives=8, neighbour_node=PREFERRED_NODE
)
_PLACING = POLICIES[:4]
DEVELOPMENT = dict.fromkeys((_BEFORE, _PAIR, _MID_RUN), _PLACING)  # The simulator was mended with these in view.
HELD_OUT = {
    replace(_BEFORE, name="python-before", workload="python"): _PLACING,
    # The calm node has no room, and the neighbour leaves by itself.
    replace(_BEFORE, name="passing", work=40, neighbour_seconds=120, service_request="600m"): (*POLICIES[:2], Arm.HOLD),
    replace(_PAIR, name="python-pair", workload="python", core_request="200m"): _PLACING,
    replace(_MID_RUN, name="python-mid-run", workload="python", work=70, arrives=12): _PLACING,
    replace(_BEFORE, name="network-before", workload="remote", work=10, neighbour="network"): (
        *POLICIES[:2],
        Arm.RANDOM,
    ),
}


def batches() -> list[Batch]:
    return [
        Batch(scene.name, 1, tuple((scene, arm) for arm in Random(scene.name).sample(arms, len(arms))))
        for scene, arms in (DEVELOPMENT | HELD_OUT).items()
    ]


# The others' readings lack the link, and the baseline's evictions are in no diagnosis.
_REUSED_SCENES, _REUSED_ARMS = (BEFORE.name, MID_RUN.name, "python", "two-jobs"), (Arm.DEFAULT, Arm.ELBOWROOM)


def scenario_of(arm: Arm) -> SimulationScenario:
    policy = SparkPolicy.model_validate({"metadata": {"name": arm}} | manifests.policy(arm))
    return SimulationScenario(
        policies=(policy,), scheduler=ScoringStrategy.BIN_PACKING if arm is Arm.BIN_PACKING else ScoringStrategy.SPREAD
    )


def scenarios_of(runs: Sequence[PolicyRun]) -> dict[str, SimulationScenario]:
    return {policy: scenario_of(Arm(policy)) for policy in sorted({one.policy for one in runs})}


def lab_runs() -> list[PolicyRun]:
    trials = (trial for batch in load_recordings(RECORDS) for trial in batch.trials)
    return [_policy_run(trial, trial.scene.name, trial.scene.workload) for trial in trials]


def placement_runs() -> Iterator[PolicyRun]:
    """Each batch is a job of its own, since the host's speed changed between them."""
    for batch in (one for one in load_recordings() if one.name in _REUSED_SCENES):
        scene = f"{batch.name}-{batch.repeat}"
        yield from (_policy_run(trial, scene, scene) for trial in batch.trials if trial.arm in _REUSED_ARMS)


def synthetic_runs() -> Iterator[PolicyRun]:
    random = Random(0)
    for number in range(12):
        cluster = synthetic_nodes(8, random)
        for turn, policy in enumerate((Arm.DEFAULT, Arm.ELBOWROOM, Arm.RANDOM)):
            own = place_executors(cluster, 4, policy, random)
            trace = synthetic_trace(number, number % 4, 10_000 * (3 * number + turn), own, cluster, policy)
            yield PolicyRun(str(number), policy, [trace])


def _policy_run(trial: Trial, scene: str, job_name: str) -> PolicyRun:
    return PolicyRun(scene, trial.arm, [_trace(trial, job, job_name) for job in trial.jobs])


def _trace(trial: Trial, job: Job, job_name: str) -> Trace:
    name, status = f"run-{job.applied:.0f}", DiagnosisStatus.model_validate(job.diagnosis)
    seen = unpack_environment(status.trace) if status.trace else reconstruct_conditions(trial, job)
    spec = DiagnosisSpec(application=name, application_uid=job.uid, submission="", job=job_name)
    diagnosis = SparkDiagnosis(metadata=ObjectMeta(name=name, namespace="spark"), spec=spec, status=status)
    return build_trace(job.run, diagnosis, _until(seen, max(one.run.ended for one in trial.jobs)), {})


def _until(seen: RunEnvironment, end: float) -> RunEnvironment:
    """The recorder ends a neighbour with the run. Under a policy that made the run longer, it would have stayed."""
    until = min(seen.until, int(end - seen.submitted))
    nodes = [replace(node, background=[one for one in node.background if one.since < until]) for node in seen.nodes]
    return replace(seen, until=until, nodes=nodes)
