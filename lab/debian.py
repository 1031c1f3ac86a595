"""A Debian 12 root file system: the base of the lab's images, and its source of containerd and `ip`. Needs root."""

import os
import shlex
import shutil
import subprocess
from pathlib import Path

from lab.cache import LabError, cached

RELEASE = "bookworm"
PYTHON_VERSION = "3.11"
PACKAGES = ("python3", "python3-venv", "ca-certificates", "stress-ng", "tini", "procps", "iproute2", "bindfs")
HOST_PROGRAMS = ("usr/bin/ip", "usr/sbin/tc", "usr/sbin/mke2fs", "usr/bin/bindfs")


def debian() -> Path:
    """Returns a directory with the file system in `root/`, and wrappers that run its programs on the host in `bin/`."""
    return cached("debian", (RELEASE, PACKAGES, HOST_PROGRAMS), _build)


def _build(directory: Path) -> None:
    root = directory / "root"
    program, environment = _debootstrap(directory)
    # A mount namespace of its own, so that an interrupted build leaves no /proc mounted in the cache.
    private = ["unshare", "--mount", "--pid", "--fork", "--kill-child"]
    options = ["--variant=minbase", f"--include={','.join(PACKAGES)}", RELEASE, str(root)]
    _run(directory, [*private, program, *options], environment)
    unpack = "cd /tmp && apt-get update && apt-get download containerd && dpkg -x containerd_*.deb containerd"
    tidy = "rm -rf /tmp/* /var/cache/apt /var/lib/apt/lists/* /usr/share/doc /usr/share/locale /etc/resolv.conf"
    _run(directory, [*private, "chroot", root, "sh", "-c", unpack])
    (root / "tmp/containerd/usr/bin").rename(directory / "bin")
    # Hadoop's login fails for a user with no name.
    _run(directory, ["chroot", root, "sh", "-c", f"{tidy} && /usr/sbin/useradd --system --uid 185 spark"])
    for wrapped in HOST_PROGRAMS:
        _wrap_with_its_libraries(root, wrapped, directory / "bin" / Path(wrapped).name)


def _debootstrap(directory: Path) -> tuple[str | Path, dict[str, str]]:
    if installed := shutil.which("debootstrap"):
        return installed, {}
    if not shutil.which("apt-get"):
        raise LabError("debootstrap is missing: install it with your package manager")
    # Separate package lists leave the host's apt state unchanged.
    (directory / "apt/lists/partial").mkdir(parents=True)
    apt = ["apt-get", "-o", f"Dir::State::lists={directory}/apt/lists", "-o", f"Dir::Cache={directory}/apt"]
    _run(directory, [*apt, "update"], check=False)  # An unrelated source may fail. The download is checked.
    _run(directory, [*apt, "download", "debootstrap"])
    _run(directory, ["dpkg", "-x", next(directory.glob("debootstrap_*.deb")), "debootstrap"])
    shutil.rmtree(directory / "apt")
    unpacked = directory / "debootstrap/usr"
    return unpacked / "sbin/debootstrap", {"DEBOOTSTRAP_DIR": str(unpacked / "share/debootstrap")}


def _wrap_with_its_libraries(root: Path, program: str, wrapper: Path) -> None:
    loader = next(root.glob("usr/lib/*-linux-gnu/ld-linux*.so.*"))
    command = shlex.join(map(str, [loader, "--library-path", loader.parent, root / program]))
    wrapper.write_text(f'#!/bin/sh\nexec {command} "$@"\n')
    wrapper.chmod(0o755)


def _run(
    directory: Path, command: list[str | Path], environment: dict[str, str] | None = None, check: bool = True
) -> None:
    log = directory / "build.log"
    with log.open("a") as output:
        environment = os.environ | (environment or {})
        result = subprocess.run(command, cwd=directory, env=environment, stdout=output, stderr=output, check=False)
    if check and result.returncode:
        raise LabError(f"could not build the Debian root; {log} ends:\n{log.read_text()[-1000:]}")
