"""Compiles the lab's JVM job. Each folder of `lab/java` becomes one jar."""

import subprocess
import tempfile
from pathlib import Path

from lab import programs
from lab.cache import CHECKOUT, LabError, cached

SOURCES = CHECKOUT / "lab/java"
BUILD_ORDER = ("pseudonyms", "orders")  # A jar may use those before it.


def job_jars(spark_version: str) -> Path:
    """The folder of the jars, compiled against that version of Spark."""
    sources = [source.read_text() for source in sorted(SOURCES.rglob("*.java"))]
    return cached("jars", (spark_version, sources), lambda target: _build(target, spark_version))


def _build(target: Path, spark_version: str) -> None:
    class_path = f"{programs.spark_home(spark_version)}/jars/*:{target}/*"
    for name in BUILD_ORDER:
        with tempfile.TemporaryDirectory() as classes:
            _run_jdk("javac", "-proc:none", "-classpath", class_path, "-d", classes, *(SOURCES / name).rglob("*.java"))
            _run_jdk("jar", "--create", "--file", target / f"{name}.jar", "-C", classes, ".")


def _run_jdk(tool: str, *arguments: str | Path) -> None:
    command = [programs.java_home() / "bin" / tool, *arguments]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode:
        raise LabError(f"{tool} could not build the JVM job:\n{result.stderr}")
