"""Pinned programs from conda-forge and PyPI, fetched into the cache on first use. None of this needs root."""

import asyncio
import subprocess
import sys
from pathlib import Path

import rattler

from lab.cache import LabError, cached

KUBERNETES_VERSION = "1.34.3"
SPARK_VERSION = "4.3.0"
SPARK_3_VERSION = "3.5.6"


def conda(name: str, *specs: str) -> Path:
    """The prefix of an environment that holds these conda-forge packages."""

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
    """A whole Spark. Its Python side finds py4j under `python/lib`."""
    requirement = f"pyspark=={version}"
    return cached("spark", requirement, lambda target: pip_install(target, "--no-deps", requirement)) / "pyspark"
