"""Runs a job under a setting, with each executor in a JVM of its own."""

import contextlib
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

import msgspec

from benchmarks.machine import core_times, stolen_since
from benchmarks.storage import compact
from benchmarks.tune import jobs
from benchmarks.tune.records import Measured
from elbowroom.api.conf.parameters import MEMORY_METRICS_CONF, Configuration, Parameter, configuration_of, to_spark_conf
from elbowroom.spark.eventlog.reader import read_run
from elbowroom.spark.run import Run
from lab import local_spark
from lab.cache import LabError, say

_LONGEST_SECONDS = 150
_SCRIPT = Path(jobs.__file__).name
# Work begins once all executors have come, as nearly it does on Kubernetes.
_COMMON = MEMORY_METRICS_CONF | {"spark.scheduler.minRegisteredResourcesRatio": "1"}


class Rig:
    def __init__(self, scratch: Path) -> None:
        self._scratch = scratch

    def run(self, job: str, stated: Configuration) -> Measured:
        settings = _COMMON | to_spark_conf(stated)
        setting, before = configuration_of(settings, runs_on_jvm=True), core_times()
        master = f"local-cluster[{setting[Parameter.EXECUTORS]},{setting[Parameter.CORES]},{setting[Parameter.MEMORY]}]"
        options = [*local_spark.logging_options(self._scratch), *local_spark.as_options(settings | self._quick_start())]
        arguments = ["--master", master, "--name", job, *options, _SCRIPT, job]
        status, output = local_spark.submit(self._scratch, arguments, _LONGEST_SECONDS)
        if not (log := local_spark.last_log(self._scratch)):
            raise LabError(f"{job} left no event log:\n{output[-2000:]}")
        run = self._kept(read_run(str(log)), settings | {"spark.master": master})
        log.unlink()
        shutil.rmtree(self._scratch / "spark" / "work", ignore_errors=True)
        say(f"  {job}, {' '.join(to_spark_conf(setting).values())}: {'failed after ' * bool(status)}{run.seconds:.1f}s")
        return Measured(job=job, setting=setting, failed=bool(status), stolen=stolen_since(before), run=run)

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
def running_rig() -> Iterator[Rig]:
    with tempfile.TemporaryDirectory(prefix="tune-") as name:
        local_spark.furnish(scratch := Path(name))
        shutil.copy(jobs.__file__, scratch)
        keeping = f"-XX:ArchiveClassesAtExit={scratch / 'classes'}"
        status, output = local_spark.submit(scratch, ["--driver-java-options", keeping, _SCRIPT, "prepare"], 300)
        if status:
            raise LabError(f"the input could not be written:\n{output[-2000:]}")
        yield Rig(scratch)
