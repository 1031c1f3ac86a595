"""Records the batches that are missing, in an order in which each has what it needs."""

import argparse
import contextlib
import shutil
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import msgspec

from benchmarks.recording import compact, core_times, record_missing, steal_since
from benchmarks.tune import dataset, jobs
from benchmarks.tune.choices import advised_defaults, compared_settings, configuration_for, next_tuning
from benchmarks.tune.dataset import RECORDS, Measurement
from elbowroom.api.conf.parameters import MEMORY_METRICS_CONF, Configuration, Parameter, configuration_of, to_spark_conf
from elbowroom.api.tuning import RecommendationStep, TuningState
from elbowroom.spark.eventlog.reader import read_run
from elbowroom.spark.run import Run
from lab import local_spark
from lab.cache import LabError, log_progress

_TIMEOUT_SECONDS = 150
_SCRIPT = Path(jobs.__file__).name
# Work begins once all executors have come, as nearly it does on Kubernetes.
_COMMON = MEMORY_METRICS_CONF | {"spark.scheduler.minRegisteredResourcesRatio": "1"}


class Testbed:
    def __init__(self, scratch: Path) -> None:
        self._scratch = scratch

    def run(self, job: str, stated: Configuration) -> Measurement:
        settings = _COMMON | to_spark_conf(stated)
        setting, before = configuration_of(settings, runs_on_jvm=True), core_times()
        master = f"local-cluster[{setting[Parameter.EXECUTORS]},{setting[Parameter.CORES]},{setting[Parameter.MEMORY]}]"
        options = [*local_spark.logging_options(self._scratch), *local_spark.as_options(settings | self._quick_start())]
        arguments = ["--master", master, "--name", job, *options, _SCRIPT, job]
        status, output = local_spark.submit(self._scratch, arguments, _TIMEOUT_SECONDS)
        if not (log := local_spark.last_log(self._scratch)):
            raise LabError(f"{job} left no event log:\n{output[-2000:]}")
        run = self._kept(read_run(str(log)), settings | {"spark.master": master})
        log.unlink()
        shutil.rmtree(self._scratch / "spark" / "work", ignore_errors=True)
        log_progress(
            f"  {job}, {' '.join(to_spark_conf(setting).values())}: {'failed after ' * bool(status)}{run.seconds:.1f}s"
        )
        return Measurement(job=job, setting=setting, failed=bool(status), stolen=steal_since(before), run=run)

    def _quick_start(self) -> dict[str, str]:
        """Loading Spark's classes would take most of a short run."""
        shared = f"-XX:SharedArchiveFile={self._scratch / 'classes'}"
        return {
            "spark.driver.extraJavaOptions": f"{shared} -XX:TieredStopAtLevel=1",
            "spark.executor.extraJavaOptions": f"{shared} -XX:TieredStopAtLevel=1",
        }

    def _kept(self, run: Run, settings: dict[str, str]) -> Run:
        run = compact(run)
        run.settings = settings
        text = msgspec.json.encode(run).replace(bytes(self._scratch), b"/job")
        return msgspec.json.decode(text, type=Run)


@contextlib.contextmanager
def running_testbed() -> Iterator[Testbed]:
    with tempfile.TemporaryDirectory(prefix="tune-") as name:
        local_spark.prepare_scratch(scratch := Path(name))
        shutil.copy(jobs.__file__, scratch)
        keeping = f"-XX:ArchiveClassesAtExit={scratch / 'classes'}"
        status, output = local_spark.submit(scratch, ["--driver-java-options", keeping, _SCRIPT, "prepare"], 300)
        if status:
            raise LabError(f"the input could not be written:\n{output[-2000:]}")
        yield Testbed(scratch)


def _random(job: str, first: int, rig: Testbed) -> list[Measurement]:
    settings = dataset.random_settings(job)[first : first + dataset.RANDOM_BATCH]
    return [rig.run(job, setting).labelled("random") for setting in settings]


def _tuned(job: str, rig: Testbed) -> list[Measurement]:
    runs = [rig.run(job, dataset.START)]
    tuning: TuningState | None = None
    while len(runs) < dataset.TUNED_RUNS:
        tuning = next_tuning(tuning, runs[-1])
        if not tuning.recommendation or tuning.recommendation.step in (
            RecommendationStep.SETTLED,
            RecommendationStep.NONE,
        ):
            break
        runs.append(rig.run(job, tuning.recommendation.setting))
    return runs


def _confirmed(job: str, rig: Testbed) -> list[Measurement]:
    """A search's best run was partly lucky, so each winner is run afresh, in turns."""
    arms = compared_settings(job)
    return [one for _ in range(dataset.REPEATS) for one in _each(job, arms, rig)]


def _each(job: str, arms: dict[str, Configuration], rig: Testbed) -> list[Measurement]:
    """Arms with the same setting share a run."""
    runs = []
    for setting in {tuple(sorted(one.items())): one for one in arms.values()}.values():
        measured = rig.run(job, setting)
        runs += [measured.labelled(arm) for arm in arms if arms[arm] == setting]
    return runs


def _history(defaults: Configuration, rig: Testbed) -> list[Measurement]:
    return [rig.run(job, configuration_for(job, defaults)) for job in dataset.MIX]


def _compared(start: str, rig: Testbed) -> list[Measurement]:
    """The starting defaults are run again too, beside the others."""
    arms = dataset.BASELINES[start] | {"advised": dataset.STARTS[start] | advised_defaults(start)}
    stated = {job: {arm: configuration_for(job, defaults) for arm, defaults in arms.items()} for job in dataset.MIX}
    return [one for job in dataset.MIX for one in _each(job, stated[job], rig)]


def batches() -> dict[str, Callable[[Testbed], list[Measurement]]]:
    found: dict[str, Callable[[Testbed], list[Measurement]]] = {}
    for job in dataset.OBJECTIVES:
        for first in range(0, dataset.RANDOM_RUNS, dataset.RANDOM_BATCH):
            found[f"{job}-random-{first // dataset.RANDOM_BATCH + 1}"] = partial(_random, job, first)
        found |= {f"{job}-tuned": partial(_tuned, job), f"{job}-confirmed": partial(_confirmed, job)}
    for start, defaults in dataset.STARTS.items():
        found[f"{start}-history"] = partial(_history, defaults)
        found |= {
            f"{start}-compared-{turn + 1}": partial(_compared, start) for turn in range(dataset.MIX_REPEATS[start])
        }
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="*", help="only the batches whose names contain one of these")
    only = parser.parse_args().only or [""]
    chosen = {name: record for name, record in batches().items() if any(part in name for part in only)}
    record_missing(RECORDS, chosen, running_testbed, lambda rig, record: record(rig))


if __name__ == "__main__":
    main()
