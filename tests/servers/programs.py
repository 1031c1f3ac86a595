"""The pinned servers that these tests start."""

import os
import subprocess

from lab.cache import cached
from lab.programs import conda, pip_install


def seaweedfs():
    return conda("seaweedfs", "seaweedfs==4.18") / "bin" / "weed"


def azurite_command():
    """Microsoft's emulator of Azure Storage."""
    node = conda("nodejs", "nodejs==22.22.3") / "bin"
    package = "azurite@3.37.0"

    def install(target):
        command = [node / "npm", "install", "--prefix", target, "--ignore-scripts", "--no-audit", "--no-fund", package]
        environment = os.environ | {"PATH": f"{node}:{os.environ['PATH']}", "NO_UPDATE_NOTIFIER": "1"}
        subprocess.run([*command, "--loglevel=error"], env=environment, check=True)

    return [node / "node", cached("azurite", package, install) / "node_modules" / ".bin" / "azurite-blob"]


def gcs_emulator_path():
    requirement = "gcp-storage-emulator==2026.7.19"
    return cached("gcs-emulator", requirement, lambda target: pip_install(target, requirement))
