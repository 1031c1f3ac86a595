"""What the product, and random search, make of the recorded runs."""

from benchmarks.tune import plan
from benchmarks.tune.records import Measured, batch
from elbowroom.analysis.interference.trained import load_detector
from elbowroom.analysis.rules.from_log import diagnosis_of
from elbowroom.api.conf.setting import Setting
from elbowroom.tuning.cluster.advice import AdviceSettings
from elbowroom.tuning.cluster.best_defaults import best_defaults
from elbowroom.tuning.cluster.from_logs import digest_of, workload_of
from elbowroom.tuning.job.aim import Aim
from elbowroom.tuning.job.learn import learn
from elbowroom.tuning.job.observe import observe
from elbowroom.tuning.job.state import Tuning


def next_tuning(tuning: Tuning | None, measured: Measured) -> Tuning:
    seen = observe(measured.run, diagnosis_of(measured.run, load_detector()).findings)
    return learn(tuning, seen, plan.AIMS[measured.job], is_probe=True)


def tunings_of(job: str) -> list[Tuning]:
    """After each of its runs."""
    tunings: list[Tuning] = []
    for measured in batch(f"{job}-tuned"):
        tunings.append(next_tuning(tunings[-1] if tunings else None, measured))
    return tunings


def random_runs(job: str) -> list[Measured]:
    numbers = range(1, plan.RANDOM_RUNS // plan.RANDOM_BATCH + 1)
    return [one for number in numbers for one in batch(f"{job}-random-{number}")]


def value(measured: Measured) -> float:
    return plan.value_of(plan.AIMS[measured.job], measured.setting, measured.seconds)


def compared_settings(job: str) -> dict[str, Setting]:
    runs, tuning = random_runs(job), tunings_of(job)[-1]
    return {
        "tuned": tuning.best or tuning.own,
        "random-8": min(runs[: plan.TUNED_RUNS], key=value).setting,
        "random-24": min(runs, key=value).setting,
    }


def stated_for(job: str, defaults: Setting) -> Setting:
    return defaults | plan.OWN_SIZING.get(job, {})


def advised_defaults(start: str) -> Setting:
    digests = (digest_of(one.run, load_detector()) for one in batch(f"{start}-history"))
    advised = best_defaults(workload_of(digests, Aim()), AdviceSettings().max_loss_percent).defaults
    return advised.setting if advised else {}
