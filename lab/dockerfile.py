"""Builds the project's Dockerfile with buildah, on the lab's own Debian, so that no registry is needed. Needs root."""

import os
import shutil
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

from lab.cache import CHECKOUT, LabError, say
from lab.debian import PYTHON_VERSION
from lab.images import BASE_IMAGE, ELBOWROOM_IMAGE, build_images, write_archive

_EXTRAS = ("s3", "gcs", "azure")


def build_image(archive: Path) -> None:
    if not shutil.which("buildah") or os.geteuid():
        raise LabError("building the image needs root and buildah")
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        with (scratch / "base.tar").open("wb") as stream:
            write_archive([image for image in build_images(scratch) if image.name == BASE_IMAGE], stream)
        _download_wheels(scratch / "wheels")
        (scratch / "pip.conf").write_text("[global]\nno-index = true\nfind-links = /wheels\n")
        buildah = ["buildah", f"--root={scratch}/storage", f"--runroot={scratch}/run", "--storage-driver=vfs"]
        mounts = [f"--volume={scratch}/wheels:/wheels:ro", f"--volume={scratch}/pip.conf:/etc/pip.conf:ro"]
        options = ["--isolation=chroot", "--pull-never", f"--build-arg=BASE={BASE_IMAGE}", f"--tag={ELBOWROOM_IMAGE}"]
        archive.unlink(missing_ok=True)
        _run(*buildah, "pull", f"docker-archive:{scratch}/base.tar")
        _run(*buildah, "bud", *options, *mounts, str(CHECKOUT))
        _run(*buildah, "push", ELBOWROOM_IMAGE, f"docker-archive:{archive}:{ELBOWROOM_IMAGE}")
    say(f"labs run this image with ELBOWROOM_IMAGE={archive.absolute()}")


def _download_wheels(folder: Path) -> None:
    """With this machine's pip settings, which the build does not see."""
    project = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())
    wanted = [*project["build-system"]["requires"], *project["project"]["dependencies"]]
    wanted += [one for extra in _EXTRAS for one in project["project"]["optional-dependencies"][extra]]
    options = ["--python-version", PYTHON_VERSION, "--only-binary=:all:", f"--constraint={CHECKOUT}/constraints.txt"]
    _run(sys.executable, "-m", "pip", "download", "--quiet", f"--dest={folder}", *options, *wanted)


def _run(*command: str) -> None:
    if subprocess.run(command, check=False).returncode:
        raise LabError(f"failed: {' '.join(command)}")
