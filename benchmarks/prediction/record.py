"""Records the prediction benchmark's Spark SQL jobs in a lab of its own. It skips runs that are already recorded."""

import argparse
import random
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.prediction.dataset import Recording, path_of, save
from benchmarks.recording import format_dates
from elbowroom.spark.eventlog.reader import read_run
from elbowroom.spark.run import Run
from lab import programs, scenario
from lab.cache import LabError, log_progress
from lab.cluster import NAMESPACE, Lab, temporary_lab, why_no_nodes
from lab.images import SPARK_IMAGE
from lab.layout import NODE_EVENT_LOGS
from lab.processes import wait_for

JOBS = ("report", "sessions")
SIZES_AND_CORES = ((1, 1), (2, 1), (4, 1), (6, 2))
ORDERS_IN_A_FILE = 1_500_000
MOUNT = "/spark-events"

Spark = Callable[[str, int, int], Run]  # Runs a job at a size on some cores.


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=60, help="start no further run after this long")
    parser.add_argument("--local", action="store_true", help="run Spark in one process: quicker, and needs no root")
    options = parser.parse_args()
    deadline = time.monotonic() + 60 * options.minutes
    missing = [(job, *config) for job in JOBS for config in SIZES_AND_CORES if not path_of(job, *config).exists()]
    if missing:
        with local_spark() if options.local else lab_spark() as spark:
            while missing and time.monotonic() < deadline:
                job, size, cores = missing.pop(0)
                run = spark(job, size, cores)
                save(Recording(job, size, cores, format_dates([run.started]), run, options.local))
                log_progress(f"{job} at size {size} on {cores} cores took {run.seconds:.1f}s")
    log_progress(f"{len(missing)} runs are left to record")


@contextmanager
def lab_spark() -> Iterator[Spark]:
    if reason := why_no_nodes():
        raise LabError(f"cannot record in the lab: {reason}; try --local")
    with temporary_lab(with_nodes=True) as lab:
        stage_files(lab.layout.event_logs)  # The one folder that every node has.
        yield partial(run_in_lab, lab)


@contextmanager
def local_spark() -> Iterator[Spark]:
    with tempfile.TemporaryDirectory(prefix="elbowroom-record-") as folder:
        stage_files(Path(folder))
        yield partial(run_locally, Path(folder))


def stage_files(shared: Path) -> None:
    shutil.copy(Path(__file__).with_name("jobs.py"), shared)
    draw = random.Random(0).getrandbits
    first = shared / "0.csv"
    with first.open("w") as orders:
        orders.writelines(f"{order},{draw(17)},{draw(9)},{draw(16)}\n" for order in range(ORDERS_IN_A_FILE))
    for part in range(1, max(size for size, _ in SIZES_AND_CORES)):
        (shared / f"{part}.csv").hardlink_to(first)


def run_in_lab(lab: Lab, job: str, size: int, cores: int) -> Run:
    name = f"{job}-{size}-{cores}"
    path = scenario.application_path(name)
    lab.apply(application(name, [job, str(size), MOUNT], cores))
    wait_for(f"{name} to end", lambda: scenario.state_of(lab, name) in ("COMPLETED", "FAILED"), 240)
    if scenario.state_of(lab, name) == "FAILED":
        log = lab.run("kubectl", "logs", "-n", NAMESPACE, f"{name}-driver", "--tail=60")
        raise LabError(f"{name} failed:\n{log.stdout}{log.stderr}")
    run = read_run(str(lab.layout.event_logs / f"eventlog_v2_{lab.api.get(path)['status']['sparkApplicationId']}"))
    lab.api.call("DELETE", path)
    return run


def run_locally(folder: Path, job: str, size: int, cores: int) -> Run:
    logs = Path(tempfile.mkdtemp(dir=folder))
    environment = {
        "PATH": "/usr/bin:/bin",
        "JAVA_HOME": str(programs.java_home()),
        "SPARK_HOME": str(programs.spark_home()),
        "SPARK_LOCAL_IP": "127.0.0.1",
        "PYSPARK_PYTHON": sys.executable,
    }
    settings = "spark.eventLog.enabled=true", f"spark.eventLog.dir={logs.as_uri()}", "spark.ui.enabled=false"
    command = [
        str(programs.spark_home() / "bin/spark-submit"),
        "--master",
        f"local[{cores}]",
        "--driver-memory",
        "512m",
    ]
    command += [*(word for setting in settings for word in ("--conf", setting)), "jobs.py", job, str(size), "."]
    result = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, check=False)
    if result.returncode:
        raise LabError(f"{job} failed:\n{result.stdout[-3000:]}{result.stderr[-3000:]}")
    return read_run(str(logs))


def application(name: str, arguments: list[str], cores: int) -> dict[str, Any]:
    pod = {"memory": "512m", "volumeMounts": [{"name": "shared", "mountPath": MOUNT}]}
    # Each node has one core, so these requests leave room for the driver and one executor on it, but not for two.
    driver = {"coreRequest": "100m", "serviceAccount": "spark", "javaOptions": "-XX:TieredStopAtLevel=1"}
    executor = {"instances": cores, "cores": 1, "coreRequest": "600m"}
    return {
        "apiVersion": "sparkoperator.k8s.io/v1beta2",
        "kind": "SparkApplication",
        "metadata": {"name": name, "namespace": NAMESPACE},
        "spec": {
            "type": "Python",
            "mode": "cluster",
            "image": SPARK_IMAGE,
            "sparkVersion": programs.SPARK_VERSION,
            "mainApplicationFile": f"local://{MOUNT}/jobs.py",
            "arguments": arguments,
            "sparkConf": {"spark.eventLog.enabled": "true", "spark.eventLog.dir": f"file://{MOUNT}"},
            "volumes": [{"name": "shared", "hostPath": {"path": NODE_EVENT_LOGS}}],
            "driver": pod | driver,
            "executor": pod | executor,
        },
    }


if __name__ == "__main__":
    try:
        main()
    except LabError as error:
        sys.exit(f"[lab] {error}")
