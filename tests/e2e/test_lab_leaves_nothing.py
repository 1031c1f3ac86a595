import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from lab import cgroups
from lab.cache import CHECKOUT, cache_root
from lab.node import KUBELET_SYSCTLS
from lab.processes import wait_for


def lab_groups():
    return {group for hierarchy in cgroups.hierarchies() for group in hierarchy.parent.glob("elbowroom-lab-*")}


def host_state():
    return {
        "mounts": Path("/proc/self/mounts").read_text(),
        "links": sorted(path.name for path in Path("/sys/class/net").iterdir()),
        "sysctls": [Path("/proc/sys", name).read_text() for name in KUBELET_SYSCTLS],
    }


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL], ids=["Ctrl-C", "killed"])
def test_an_interrupted_demo_leaves_the_host_as_it_was(ending, tmp_path):
    before, other_groups, other_labs = host_state(), lab_groups(), set(cache_root().glob("lab-*"))
    users_kubeconfig = tmp_path / "kubeconfig"
    environment = os.environ | {"KUBECONFIG": str(users_kubeconfig)}
    with subprocess.Popen(
        [sys.executable, "-m", "lab", "demo"], cwd=CHECKOUT, env=environment, process_group=0
    ) as demo:
        try:

            def nodes_are_starting():
                assert demo.poll() is None
                labs = set(cache_root().glob("lab-*")) - other_labs
                return next((lab for lab in labs if any(lab.glob("node-*/lib/containerd"))), None)

            directory = wait_for("the nodes to start", nodes_are_starting, 1200)
            groups = lab_groups() - other_groups
            members = {pid for group in groups for pid in group_members(group)}
        finally:
            os.killpg(demo.pid, ending)
    wait_for("the clean-up", lambda: not any(path.exists() for path in (directory, *groups)))
    assert host_state() == before
    assert len(members) > 5
    wait_for("the processes to go", lambda: not any(Path("/proc", pid).exists() for pid in members))
    assert not users_kubeconfig.exists()


def group_members(group):
    return [pid for listing in group.rglob("cgroup.procs") for pid in listing.read_text().split()]
