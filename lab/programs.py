"""Pinned programs from conda-forge and PyPI, and the jars of the lab's JVM job.

Each is fetched or built into the cache on first use. None of this needs root.
"""

import asyncio
import subprocess
import sys
import tempfile
from pathlib import Path

import rattler

from lab.cache import CHECKOUT, LabError, cached

KUBERNETES_VERSION = "1.34.3"
SPARK_VERSION = "4.3.0"
SPARK_3_VERSION = "3.5.6"
JAVA_SOURCES = CHECKOUT / "lab/java"
JAR_BUILD_ORDER = ("pseudonyms", "orders")  # A jar may use those before it.


def conda(name: str, *specs: str) -> Path:
    """Returns the prefix of an environment that holds these conda-forge packages."""

    async def install(prefix: Path) -> None:
        try:
            records = await rattler.solve(["conda-forge"], specs, virtual_packages=rattler.VirtualPackage.detect())
            await rattler.install(records, prefix, cache_dir=prefix.parent / "conda", show_progress=sys.stderr.isatty())
        except Exception as error:  # rattler's errors share no base class
            raise LabError(f"could not fetch {', '.join(specs)} from conda-forge: {error}") from error

    return cached(name, specs, lambda prefix: asyncio.run(install(prefix)))


def pip_install(target: Path, *arguments: str | Path) -> None:
    command = [sys.executable, "-m", "pip", "install", "--quiet", "--root-user-action=ignore", "--target", str(target)]
    if subprocess.run([*command, *arguments], check=False).returncode:
        raise LabError(f"pip could not install {' '.join(map(str, arguments))}")


def control_plane_bin() -> Path:
    kubernetes = (f"kubernetes-{part}=={KUBERNETES_VERSION}" for part in ("server", "client"))
    return conda("control-plane", *kubernetes, "etcd==3.4.16", "kubernetes-helm==4.2.0") / "bin"


def node_prefix() -> Path:
    return conda("node", f"kubernetes-node=={KUBERNETES_VERSION}", "runc==1.4.1", "cni-plugins==1.3.0")


def java_home() -> Path:
    return conda("java", "openjdk=17") / "lib" / "jvm"


def spark_home(version: str = SPARK_VERSION) -> Path:
    """Returns a complete Spark installation, from the pyspark package. It has py4j under `python/lib`."""
    requirement = f"pyspark=={version}"
    return cached("spark", requirement, lambda target: pip_install(target, "--no-deps", requirement)) / "pyspark"


def job_jars(spark_version: str) -> Path:
    """Returns a directory with one jar for each folder of `lab/java`, compiled against this version of Spark."""
    sources = [source.read_text() for source in sorted(JAVA_SOURCES.rglob("*.java"))]
    return cached("jars", (spark_version, sources), lambda target: _build_jars(target, spark_version))


def _build_jars(target: Path, spark_version: str) -> None:
    class_path = f"{spark_home(spark_version)}/jars/*:{target}/*"
    for name in JAR_BUILD_ORDER:
        with tempfile.TemporaryDirectory() as classes:
            _run_jdk(
                "javac", "-proc:none", "-classpath", class_path, "-d", classes, *(JAVA_SOURCES / name).rglob("*.java")
            )
            _run_jdk("jar", "--create", "--file", target / f"{name}.jar", "-C", classes, ".")


def _run_jdk(tool: str, *arguments: str | Path) -> None:
    command = [java_home() / "bin" / tool, *arguments]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode:
        raise LabError(f"{tool} could not build the JVM job:\n{result.stderr}")
