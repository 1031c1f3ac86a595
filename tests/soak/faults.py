"""Injects the scheduled faults into the webhook and the controller, and measures their memory."""

import contextlib
import os
import random
import signal
import time
from pathlib import Path

from tests.soak.schedule import FaultKind

# For each kind, the share of requests that it hits, and the status for a method and a path. None lets a request pass.
_REFUSALS = {
    FaultKind.OUTAGE: (1, lambda method, path: 503),
    FaultKind.THROTTLING: (0.5, lambda method, path: 429),
    FaultKind.CONFLICTS: (0.5, lambda method, path: 409 if method != "GET" else None),
    FaultKind.EXPIRED_WATCHES: (0.7, lambda method, path: 410 if "watch=" in path else None),
}
CUT_WATCHES = (FaultKind.OUTAGE, FaultKind.EXPIRED_WATCHES, FaultKind.DROPPED_WATCHES)


def inject(fault, component, proxy):
    """Returns once the fault is over, and a killed component is ready again."""
    if fault.kind is FaultKind.KILL:
        component.stop()
        time.sleep(fault.seconds)
        component.start()
    elif fault.kind is FaultKind.KILL_CHILDREN:
        for _ in range(2):  # The second time, a call is usually waiting for the replacement.
            _send(signal.SIGKILL, descendants(component.pid))
            time.sleep(fault.seconds / 2)
    elif fault.kind is FaultKind.PAUSE:
        _send(signal.SIGSTOP, paused := [component.pid, *descendants(component.pid)])
        time.sleep(fault.seconds)
        _send(signal.SIGCONT, paused)
    else:
        _disturb_requests(fault, proxy)


def _disturb_requests(fault, proxy):
    chance, hooks = random.Random(fault.seed), (proxy.before, proxy.after)
    if fault.kind in _REFUSALS:
        share, status = _REFUSALS[fault.kind]
        proxy.before = lambda method, path, body: chance.random() < share and status(method, path)
    elif fault.kind is FaultKind.LOST_ANSWERS:
        proxy.after = lambda method, path, body: method != "GET" and chance.random() < 0.5
    if fault.kind in CUT_WATCHES:
        proxy.drop_connections()
    time.sleep(fault.seconds)
    proxy.before, proxy.after = hooks


def _send(number, pids):
    for pid in pids:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, number)


def descendants(pid):
    children = []
    with contextlib.suppress(OSError):
        for task in Path(f"/proc/{pid}/task").iterdir():
            with contextlib.suppress(OSError):  # The thread has ended.
                children += map(int, (task / "children").read_text().split())
    return [*children, *(grandchild for child in children for grandchild in descendants(child))]


def resident_mib(pid):
    """The resident memory of a process and its descendants."""
    pages = 0
    for member in (pid, *descendants(pid)):
        with contextlib.suppress(OSError):
            pages += int(Path(f"/proc/{member}/statm").read_text().split()[1])
    return pages * os.sysconf("SC_PAGE_SIZE") / 2**20


def kill_with_descendants(component):
    """A paused child would not notice that its parent has gone."""
    if component.process.poll() is None:
        _send(signal.SIGKILL, descendants(component.pid))
    component.stop()
