"""Limits each node's disk speed, memory and network bandwidth, so that a neighbour can really exhaust them."""

import os
import re
import subprocess
from pathlib import Path

from lab import cgroups
from lab.debian import debian
from lab.layout import Layout, NodeLayout
from lab.processes import start, wait_for

NODE_DISK = Path("/var/lib/node-disk")
DISK_BYTES_PER_SECOND = 25 * 10**6
LINK_BITS_PER_SECOND = 200 * 10**6
MEMORY_BYTES = 3584 * 2**20
# A stock kubelet measures every 10 to 20 s. These more frequent readings can be downsampled to that.
KUBELET_OPTIONS = ["--housekeeping-interval=2s"]


def make_disk(layout: Layout, node: NodeLayout) -> None:
    """Creates a node's disk: an image file behind a rate-limited FUSE mount.

    A cgroup v1 throttle would limit each pod separately instead.
    """
    slow = _disk_image(layout, node)
    fast = layout.directory / f"{node.name}-storage" / slow.name
    for image in (fast, slow):
        image.parent.mkdir()
    with fast.open("wb") as file:
        file.truncate(16 * 2**30)
    options = ["-q", "-t", "ext4", "-O", "^has_journal", "-E", "lazy_itable_init=0"]
    subprocess.run([debian() / "bin/mke2fs", *options, fast], check=True)
    rates = [f"--{direction}-rate={DISK_BYTES_PER_SECOND}" for direction in ("read", "write")]
    command: list[str | Path] = [debian() / "bin/bindfs", "-f", "-o", "direct_io", *rates, fast.parent, slow.parent]
    start(command, layout.logs / f"{node.name}-disk.log")
    wait_for(f"{node.name}'s disk", slow.exists)


def link_limit(node: NodeLayout, queue: str = "50ms") -> list[str | Path]:
    """Returns the `tc` command that limits the node's incoming bandwidth."""
    shape = f"qdisc add dev {node.name} root tbf rate {LINK_BITS_PER_SECOND} burst 256kb latency {queue}"
    return [debian() / "bin/tc", *shape.split()]


def apply_limits(layout: Layout, node: NodeLayout) -> None:
    """Mounts the node's disk and limits its memory.

    It must run in the node's namespaces, where the node's cgroup is the root.
    """
    NODE_DISK.mkdir()
    subprocess.run(["mount", "--no-mtab", "-o", "loop,noatime", _disk_image(layout, node), NODE_DISK], check=True)
    NODE_DISK.chmod(0o1777)
    if (cgroups.ROOT / "memory").is_dir():
        (cgroups.ROOT / "memory/memory.limit_in_bytes").write_text(str(MEMORY_BYTES))
        # The kernel counts each group's use of a disk only once some group has a throttle on it.
        device = NODE_DISK.stat().st_dev
        (cgroups.ROOT / "blkio/blkio.throttle.read_bps_device").write_text(
            f"{os.major(device)}:{os.minor(device)} {2**40}"
        )
    else:
        (cgroups.ROOT / "memory.max").write_text(str(MEMORY_BYTES))
    totals = layout.directory / node.name / "meminfo"
    totals.write_text(re.sub(r"MemTotal: *\d+", f"MemTotal: {MEMORY_BYTES // 1024}", Path("/proc/meminfo").read_text()))
    subprocess.run(["mount", "--no-mtab", "--bind", totals, "/proc/meminfo"], check=True)


def _disk_image(layout: Layout, node: NodeLayout) -> Path:
    return layout.directory / f"{node.name}-disk" / "image"
