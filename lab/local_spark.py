"""Runs real Spark without a cluster: on this machine's loopback, in a scratch directory."""

import os
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from lab.programs import SPARK_VERSION, java_home, spark_home

_QUIET = ("--conf", "spark.ui.enabled=false", "--conf", "spark.ui.showConsoleProgress=false")


def prepare_scratch(scratch: Path, version: str = SPARK_VERSION) -> None:
    for folder in ("logs", "spark", "tmp"):
        (scratch / folder).mkdir()
    for entry in spark_home(version).iterdir():  # A local cluster's workers write into Spark's home.
        (scratch / "spark" / entry.name).symlink_to(entry)


def as_options(settings: Mapping[str, str]) -> list[str]:
    return [word for name, value in settings.items() for word in ("--conf", f"{name}={value}")]


def logging_options(scratch: Path) -> list[str]:
    settings = {"enabled": "true", "dir": str(scratch / "logs"), "compress": "false", "rolling.enabled": "false"}
    return as_options({f"spark.eventLog.{name}": value for name, value in settings.items()})


def last_log(scratch: Path) -> Path | None:
    return max((scratch / "logs").glob("[!.]*"), key=lambda log: log.stat().st_mtime, default=None)


def submit(scratch: Path, arguments: Sequence[str], timeout_seconds: float) -> tuple[int, str]:
    """Runs spark-submit, and returns its exit status and output.

    The master is `local[2]` unless the arguments name one.
    """
    environment: dict[str, str | Path] = {
        "PATH": os.defpath,
        "JAVA_HOME": java_home(),
        "SPARK_HOME": scratch / "spark",
        "SPARK_SCALA_VERSION": "2.12" if any(scratch.glob("spark/jars/spark-core_2.12-*")) else "2.13",
        "SPARK_LOCAL_IP": "127.0.0.1",
        "SPARK_LOCAL_HOSTNAME": "127.0.0.1",
        "SPARK_LOCAL_DIRS": scratch / "tmp",
        "SPARK_USER": "spark",
        "PYSPARK_PYTHON": sys.executable,
    }
    command = [str(scratch / "spark" / "bin" / "spark-submit"), "--master", "local[2]", *_QUIET, *arguments]
    with (scratch / "output").open("w") as output:
        spark = subprocess.Popen(
            command, cwd=scratch, env=environment, stdout=output, stderr=output, start_new_session=True
        )
    try:
        with suppress(subprocess.TimeoutExpired):
            spark.wait(timeout_seconds)
    finally:
        with suppress(ProcessLookupError):
            os.killpg(spark.pid, signal.SIGKILL)  # Executors outlive a driver that crashed.
    return spark.wait(), (scratch / "output").read_text(errors="replace")
