"""The configurations that Elbowroom and random search choose from the recorded runs."""

from benchmarks.tune import dataset
from benchmarks.tune.dataset import Measurement, load_batch
from elbowroom.analysis.interference.detector import load_detector
from elbowroom.api.advice import AdvicePolicy
from elbowroom.api.conf.parameters import Configuration
from elbowroom.api.tuning import Objective, TuningState
from elbowroom.prediction.baseline import diagnose_logs
from elbowroom.tuning.cluster.defaults import best_defaults
from elbowroom.tuning.cluster.from_logs import digest_of, history_from_digests
from elbowroom.tuning.job.observation import observe
from elbowroom.tuning.job.recommendation import recommend
from elbowroom.tuning.job.trials import add_trial


def next_tuning(tuning: TuningState | None, measured: Measurement) -> TuningState:
    seen = observe(measured.run, diagnose_logs(measured.run, load_detector()).findings)
    return recommend(add_trial(tuning, seen, dataset.OBJECTIVES[measured.job]), is_probe=True)


def tunings_of(job: str) -> list[TuningState]:
    """Returns the tuning state after each of the job's runs."""
    tunings: list[TuningState] = []
    for measured in load_batch(f"{job}-tuned"):
        tunings.append(next_tuning(tunings[-1] if tunings else None, measured))
    return tunings


def random_runs(job: str) -> list[Measurement]:
    numbers = range(1, dataset.RANDOM_RUNS // dataset.RANDOM_BATCH + 1)
    return [measured for number in numbers for measured in load_batch(f"{job}-random-{number}")]


def objective_of(measured: Measurement) -> float:
    return dataset.objective_value(dataset.OBJECTIVES[measured.job], measured.setting, measured.seconds)


def compared_settings(job: str) -> dict[str, Configuration]:
    runs, tuning = random_runs(job), tunings_of(job)[-1]
    return {
        "tuned": tuning.best or tuning.own,
        "random-8": min(runs[: dataset.TUNED_RUNS], key=objective_of).setting,
        "random-24": min(runs, key=objective_of).setting,
    }


def configuration_for(job: str, defaults: Configuration) -> Configuration:
    return defaults | dataset.OWN_SIZING.get(job, {})


def advised_defaults(start: str) -> Configuration:
    digests = (digest_of(measured.run, load_detector()) for measured in load_batch(f"{start}-history"))
    advised = best_defaults(history_from_digests(digests, Objective()), AdvicePolicy().max_loss_percent).defaults
    return advised.configuration if advised else {}
