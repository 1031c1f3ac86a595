"""Supervises one lab, and removes every trace of it when the lab exits, is signalled, or loses its owner.

Run as `python -m lab.supervisor DIRECTORY`, in a session of its own, so that Ctrl-C cannot cut the clean-up short. The
owner holds its standard input open: even a killed owner closes that. `--detached` labs wait for SIGTERM alone.
"""

import contextlib
import fcntl
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import threading
from pathlib import Path

from lab import cgroups
from lab.layout import NODES, Layout

NAMESPACES = ["--net", "--mount", "--pid", "--uts", "--ipc", "--fork", "--mount-proc", "--kill-child"]


def supervise(layout: Layout, detached: bool) -> None:
    stop = threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, lambda *_: stop.set())
    if not detached:
        threading.Thread(target=_when_input_closes, args=(stop,), daemon=True).start()
    with layout.supervisor_lock.open("w") as lock, contextlib.ExitStack() as cleanup:
        fcntl.flock(lock, fcntl.LOCK_EX)
        print(os.getpid(), file=lock, flush=True)
        cleanup.callback(shutil.rmtree, layout.directory)
        lab = _start_with_nodes(layout, cleanup) if layout.with_nodes else _start(_init_command(layout))
        cleanup.callback(_kill, lab)
        while not stop.wait(0.2) and not _has_ended(lab):
            pass


def _when_input_closes(stop: threading.Event) -> None:
    os.read(0, 1)
    stop.set()


def _init_command(layout: Layout) -> list[str | Path]:
    return [sys.executable, "-m", "lab.init", layout.directory]


def _start(command: list[str | Path], descriptors: tuple[int, ...] = ()) -> subprocess.Popen[bytes]:
    return subprocess.Popen(command, stdin=subprocess.DEVNULL, pass_fds=descriptors, process_group=0)


def _start_with_nodes(layout: Layout, cleanup: contextlib.ExitStack) -> subprocess.Popen[bytes]:
    available = [str(cpu) for cpu in sorted(os.sched_getaffinity(0), reverse=True)[: len(NODES)]] * 2
    cpus = {node.name: ",".join(available[first : first + layout.cores_per_node]) for first, node in enumerate(NODES)}
    roots = cgroups.groups_named(cgroups.lab_name(os.getpid()))
    cleanup.callback(cgroups.remove, cgroups.UNIFIED / cgroups.lab_name(os.getpid()))  # See `kubelet_stats.py`.
    for root in roots:
        cleanup.callback(cgroups.remove, root)
        cgroups.create(root)
        for name in ("control-plane", *cpus):
            cgroups.create(root / name, cpus.get(name))
    node_groups = json.dumps({name: [str(root / name) for root in roots] for name in cpus})
    with socket.create_server(("127.0.0.1", layout.api_port)) as listener:
        command = ["unshare", *NAMESPACES, *_init_command(layout), str(listener.fileno()), node_groups]
        return _start(cgroups.in_groups([root / "control-plane" for root in roots], command), (listener.fileno(),))


def _has_ended(lab: subprocess.Popen[bytes]) -> bool:
    """Checks without reaping the process, so that its process group id cannot be reused before `_kill`."""
    return os.waitid(os.P_PID, lab.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT) is not None


def _kill(lab: subprocess.Popen[bytes]) -> None:
    os.killpg(lab.pid, signal.SIGKILL)
    lab.wait()


if __name__ == "__main__":
    supervise(Layout.load(Path(sys.argv[1])), detached="--detached" in sys.argv)
