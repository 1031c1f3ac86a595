"""Creates and removes the cgroups that hold a lab, on cgroup v1 or v2."""

import os
import shlex
import subprocess
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

ROOT = Path("/sys/fs/cgroup")
UNIFIED = ROOT / "unified"  # Beside v1's hierarchies, on a machine with hybrid cgroups.


@dataclass(frozen=True)
class Hierarchy:
    mount: Path
    controllers: str  # Mount options on v1; empty on v2.
    parent: Path


def hierarchies() -> list[Hierarchy]:
    if (ROOT / "cgroup.controllers").exists():
        # On v2 a group with processes, such as the caller's, cannot give controllers to children.
        return [Hierarchy(ROOT, "", ROOT)]
    found = []
    for line in Path("/proc/self/cgroup").read_text().splitlines():
        _, controllers, own_group = line.split(":", 2)
        mount = ROOT / controllers.removeprefix("name=")
        if controllers and mount.is_dir():
            found.append(Hierarchy(mount, controllers, mount / own_group.lstrip("/")))
    return found


def lab_name(supervisor_pid: int) -> str:
    return f"elbowroom-lab-{supervisor_pid}"


def groups_named(name: str) -> list[Path]:
    return [hierarchy.parent / name for hierarchy in hierarchies()]


def create(group: Path, cpus: str | None = None) -> None:
    delegate_controllers(group.parent)
    group.mkdir()
    if not (group / "cpuset.cpus").exists():
        return
    if _is_v1(group):  # On v1 a new cpuset is empty, and accepts no process until it is filled.
        for setting in ("cpuset.mems", "cpuset.cpus"):
            (group / setting).write_text((group.parent / setting).read_text())
    if cpus:
        (group / "cpuset.cpus").write_text(cpus)


def delegate_controllers(group: Path) -> None:
    if not _is_v1(group):
        available = (group / "cgroup.controllers").read_text().split()
        (group / "cgroup.subtree_control").write_text(" ".join(f"+{name}" for name in available))


def in_groups(groups: Sequence[str | Path], command: Sequence[str | Path]) -> list[str | Path]:
    """Wraps a command so that it joins these cgroups before it starts."""
    enter = "".join(f"echo $$ > {shlex.quote(f'{group}/cgroup.procs')} && " for group in groups)
    return ["sh", "-c", enter + 'exec "$@"', "sh", *command]


def remove(group: Path, timeout: float = 30) -> None:
    """Removes a cgroup and its descendants, retrying until the kernel has finished killing their processes."""
    deadline = time.monotonic() + timeout
    for directory, _, _ in os.walk(group, topdown=False):
        while Path(directory).exists():
            try:
                Path(directory).rmdir()
            except OSError:
                if time.monotonic() > deadline:
                    raise
                time.sleep(0.1)


def mount_as_root(layout: list[Hierarchy]) -> None:
    """Mounts the caller's cgroup as the root, as a kubelet expects.

    The caller needs a new cgroup namespace and a fresh /sys.
    """
    if not layout[0].controllers:
        subprocess.run(["mount", "-t", "cgroup2", "cgroup2", ROOT], check=True)
        (ROOT / "system").mkdir()
        (ROOT / "system/cgroup.procs").write_text(str(os.getpid()))
        delegate_controllers(ROOT)
        return
    subprocess.run(["mount", "-t", "tmpfs", "tmpfs", ROOT], check=True)
    for hierarchy in layout:
        hierarchy.mount.mkdir()
        options = hierarchy.controllers.replace("name=", "none,name=")
        subprocess.run(["mount", "-t", "cgroup", "-o", options, "cgroup", hierarchy.mount], check=True)
        for alias in hierarchy.controllers.split(",") if "," in hierarchy.controllers else []:
            (ROOT / alias).symlink_to(hierarchy.mount.name)


def _is_v1(group: Path) -> bool:
    return not (group / "cgroup.controllers").exists()
