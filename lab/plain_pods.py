"""Submits the demo's job with spark-submit alone, and with no event log."""

import subprocess
import tempfile
from pathlib import Path

from lab import programs, scenario
from lab.cache import LabError
from lab.cluster import NAMESPACE, Lab
from lab.images import SPARK_IMAGE
from lab.local_spark import as_options
from lab.spark_submit import LAB_SETTINGS, submit_environment

JOB = "plain-orders"
_SETTINGS = LAB_SETTINGS | {
    "spark.kubernetes.namespace": NAMESPACE,
    "spark.kubernetes.container.image": SPARK_IMAGE,
    "spark.kubernetes.authenticate.driver.serviceAccountName": "spark",
    "spark.kubernetes.submission.waitAppCompletion": "false",
    "spark.kubernetes.driver.request.cores": "100m",
    "spark.kubernetes.executor.request.cores": "100m",
    "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1",
    "spark.driver.memory": "512m",
    "spark.executor.memory": "512m",
    "spark.executor.instances": "1",
    "spark.sql.shuffle.partitions": "4",
}


def submit(lab: Lab, name: str, orders: int, settings: dict[str, str] | None = None) -> str:
    """Returns the name of the driver pod. The helpers in `scenario` find its log by `name`."""
    own = {
        "spark.kubernetes.driver.pod.name": f"{name}-driver",
        "spark.kubernetes.driver.annotation.elbowroom.io/input-size": str(orders),
    }
    command = [str(programs.spark_home() / "bin/spark-submit"), "--deploy-mode=cluster", f"--name={JOB}"]
    command += [
        f"--master=k8s://https://127.0.0.1:{lab.layout.api_port}",
        *as_options(_SETTINGS | own | (settings or {})),
    ]
    command += [scenario.manifest("pseudonymise.yaml")["spec"]["mainApplicationFile"], str(orders)]
    with tempfile.TemporaryDirectory(dir=lab.layout.directory) as scratch:
        environment = submit_environment(lab.layout, Path(scratch)) | {"KUBECONFIG": str(lab.layout.kubeconfig)}
        result = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    if result.returncode:
        raise LabError(f"spark-submit failed:\n{result.stderr[-2000:]}")
    return f"{name}-driver"
