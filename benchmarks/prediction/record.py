"""Records the prediction benchmark's Spark SQL jobs in a lab of its own. It skips runs that are already recorded.

Each run writes an event log. Elbowroom is installed with no policy, so it learns the same run without that log.
"""

import itertools
import random
import shutil
import sys
from pathlib import Path
from typing import Any

from benchmarks.prediction.dataset import Recording, path_of, save
from benchmarks.recording import format_dates
from lab import programs, scenario
from lab.cache import LabError, log_progress
from lab.cluster import NAMESPACE, Lab, temporary_lab, why_no_nodes
from lab.images import SPARK_IMAGE
from lab.install import install_in_pods
from lab.layout import NODE_EVENT_LOGS

JOBS = ("report", "sessions")
SIZES_AND_CORES = ((1, 1), (2, 1), (4, 1), (6, 2))
ORDERS_IN_A_FILE = 1_500_000
MOUNT = "/spark-events"


def main() -> None:
    runs = itertools.product((True, False), JOBS, SIZES_AND_CORES)
    if not (missing := [(job, *shape, ui) for ui, job, shape in runs if not path_of(job, *shape, ui).exists()]):
        return
    if reason := why_no_nodes():
        raise LabError(f"cannot record: {reason}")
    with temporary_lab(with_nodes=True) as lab:
        stage_files(lab.layout.event_logs)  # The one folder that every node has.
        install_in_pods(lab)
        lab.kubectl("delete", "sparkpolicy", "lab")
        for run in missing:
            save(recording := record(lab, *run))
            log_progress(f"{run} took {recording.run.seconds:.1f}s")


def stage_files(shared: Path) -> None:
    shutil.copy(Path(__file__).with_name("jobs.py"), shared)
    draw = random.Random(0).getrandbits
    first = shared / "0.csv"
    with first.open("w") as orders:
        orders.writelines(f"{order},{draw(17)},{draw(9)},{draw(16)}\n" for order in range(ORDERS_IN_A_FILE))
    for part in range(1, max(size for size, _ in SIZES_AND_CORES)):
        (shared / f"{part}.csv").hardlink_to(first)


def record(lab: Lab, job: str, size: int, cores: int, has_ui: bool) -> Recording:
    name = f"{job}-{size}-{cores}-{has_ui:d}"
    manifest = application(name, [job, str(size), MOUNT], cores)
    manifest["metadata"]["annotations"] = {"elbowroom.io/input-size": str(size)}
    manifest["spec"]["sparkConf"]["spark.ui.enabled"] = str(has_ui).lower()
    lab.apply(manifest)
    if scenario.wait_for_diagnosis(lab, name)["status"]["phase"] != "Completed":
        raise LabError(f"{name} failed:\n{scenario.driver_log(lab, name)[-3000:]}")
    run, profiles = scenario.run_of(lab, name), lab.api.items(f"{scenario.ELBOWROOM_API}/sparkprofiles")
    (learned,) = next(profile["status"]["runs"] for profile in profiles if profile["spec"]["job"] == name)
    lab.api.call("DELETE", scenario.application_path(name))
    return Recording(job, size, cores, format_dates([run.started]), run, has_ui, learned)


def application(name: str, arguments: list[str], cores: int) -> dict[str, Any]:
    pod = {"memory": "512m", "volumeMounts": [{"name": "shared", "mountPath": MOUNT}]}
    # Each node has one core, so these requests leave room for the driver and one executor on it, but not for two.
    driver = {"coreRequest": "100m", "serviceAccount": "spark", "javaOptions": "-XX:TieredStopAtLevel=1"}
    executor = {"instances": cores, "cores": 1, "coreRequest": "550m"}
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
