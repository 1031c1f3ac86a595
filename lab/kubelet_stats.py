"""Reads the lab's kubelets, with real pressure stall information (PSI) even where they run on cgroup v1.

Such a kubelet reports zeros. A machine with hybrid cgroups also mounts a v2 hierarchy without controllers, and that
does count stalls. So each node's cgroups are mirrored there, and their figures replace the zeros.
"""

import contextlib
import json
import os
import re
import time
from pathlib import Path
from typing import Any

from lab import cgroups
from lab.cluster import Lab

_PSI_LINE = re.compile(r'(container_pressure_(\w+?)_(waiting|stalled)_seconds_total\{.*?\bid="(.*?)".*\}) .*')
_LEAF = "processes"  # Each mirrored group holds its own processes in a child, so that it can have other children.


class KubeletStats:
    def __init__(self, lab: Lab) -> None:
        self._lab = lab
        self._mirror = cgroups.UNIFIED / lab.cgroup_name if cgroups.UNIFIED.is_dir() else None
        self._mirrored: dict[str, Path] = {}  # By process id.

    def cadvisor(self, node: str) -> bytes:
        text = self._lab.api.get(f"/api/v1/nodes/{node}/proxy/metrics/cadvisor").decode()
        if not self._mirror:
            return bytes(text.encode())
        self._follow_processes(node)

        def with_real_value(line: re.Match[str]) -> str:
            series, resource, kind, cgroup = line.groups()
            stalls = self._stalls(node, cgroup, resource).get("some" if kind == "waiting" else "full", {})
            return f"{series} {stalls.get('total', 0) / 1e6} {time.time() * 1e3:.0f}"

        return _PSI_LINE.sub(with_real_value, text).encode()

    def summary(self, node: str) -> bytes:
        summary = self._lab.api.get(f"/api/v1/nodes/{node}/proxy/stats/summary")
        if self._mirror:
            self._follow_processes(node)
            entries: list[tuple[str, dict[str, Any]]] = [("", summary["node"])]
            for pod in summary["pods"]:
                found = (self._mirror / node).glob(f"kubepods/**/pod{pod['podRef']['uid']}")
                entries += [(str(group.relative_to(self._mirror / node)), pod) for group in found]
            for cgroup, entry in entries:
                for resource in ("cpu", "memory", "io"):
                    entry.setdefault(resource, {})["psi"] = self._stalls(node, cgroup, resource)
        return json.dumps(summary).encode()

    def _follow_processes(self, node: str) -> None:
        assert self._mirror
        root = self._lab.node_cgroup(node, "cpuacct")
        for directory, _, _ in os.walk(root):
            leaf = self._mirror / node / Path(directory).relative_to(root) / _LEAF
            with contextlib.suppress(FileNotFoundError):  # The container has ended.
                for pid in Path(directory, "cgroup.procs").read_text().split():
                    if self._mirrored.get(pid) != leaf:
                        leaf.mkdir(parents=True, exist_ok=True)
                        with contextlib.suppress(ProcessLookupError):
                            (leaf / "cgroup.procs").write_text(pid)
                        self._mirrored[pid] = leaf

    def _stalls(self, node: str, cgroup: str, resource: str) -> dict[str, dict[str, float]]:
        """Returns the `some` and `full` lines of a pressure file, as a kubelet's summary lists them."""
        assert self._mirror
        file = self._mirror / node / cgroup.lstrip("/") / f"{resource}.pressure"
        lines = map(str.split, file.read_text().splitlines() if file.exists() else ())
        return {
            kind: {name: json.loads(value) for name, value in (field.split("=") for field in fields)}
            for kind, *fields in lines
        }
