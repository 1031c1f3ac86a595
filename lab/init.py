"""The lab's first process: starts every component, and exits when one of them does.

Run by the supervisor as `python -m lab.init DIRECTORY [LISTENER_FD NODE_GROUPS_JSON]`. With nodes it is process 1 of
the lab's namespaces, so the kernel ends everything else with it.
"""

import asyncio
import json
import os
import socket
import subprocess
import sys
import threading
from pathlib import Path

from lab import cgroups, confinement, network
from lab.api import KubeApi
from lab.control_plane import control_plane_commands
from lab.layout import NODES, Layout, NodeLayout
from lab.processes import start, wait_for


def run_lab(layout: Layout, node_groups: dict[str, list[str]]) -> None:
    commands = control_plane_commands(layout)
    processes = {}

    def start_components(*names: str) -> None:
        for name in names:
            processes[name] = start(commands[name], layout.logs / f"{name}.log")
            layout.pid_file(name).write_text(str(processes[name].pid))

    start_components("etcd", "api-server")
    if layout.with_nodes:
        for node in NODES:
            processes[node.name] = _start_node(layout, node, node_groups[node.name])
    wait_for("the API server", KubeApi(layout, layout.inside_url).is_ready, 300)
    start_components("controller-manager", "scheduler")
    if layout.with_nodes:
        module = "lab.real_operator" if layout.spark_operator else "lab.fake_operator"
        commands["spark-operator"] = [sys.executable, "-m", module, layout.directory]
        start_components("spark-operator")
    while True:
        pid = os.wait()[0]  # It may be an orphan, which process 1 must reap.
        ended = next((name for name, process in processes.items() if process.pid == pid), "")
        if ended in commands and not layout.pid_file(ended).exists():  # `Lab.restart` removed the file.
            start_components(ended)
        elif ended:
            break
    log_tail = "".join(log.read_text(errors="replace")[-1500:] for log in layout.logs.glob(f"{ended}*.log"))
    sys.exit(f"{ended} exited; its log ends:\n{log_tail}")


def _start_node(layout: Layout, node: NodeLayout, groups: list[str]) -> subprocess.Popen[bytes]:
    command: list[str | Path] = ["unshare", "--net", "--mount", "--uts", "--cgroup", sys.executable, "-m", "lab.node"]
    if layout.confined:
        confinement.make_disk(layout, node)
    process = start(
        cgroups.in_groups(groups, [*command, layout.directory, str(node.number)]), layout.logs / f"{node.name}.log"
    )
    own_network = Path("/proc/self/ns/net").readlink()
    wait_for(f"{node.name}'s namespaces", lambda: Path(f"/proc/{process.pid}/ns/net").readlink() != own_network)
    network.attach(node, process.pid)
    if layout.confined:
        subprocess.run(confinement.link_limit(node), check=True)
    return process


def main(directory: str, listener: str = "", node_groups: str = "{}") -> None:
    layout = Layout.load(Path(directory))
    if layout.with_nodes:
        network.make_bridge()
        relay = network.relay_to_api_server(socket.socket(fileno=int(listener)))
        threading.Thread(target=asyncio.run, args=(relay,), daemon=True).start()
    run_lab(layout, json.loads(node_groups))


if __name__ == "__main__":
    main(*sys.argv[1:])
