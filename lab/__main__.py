"""`python -m lab fetch | up | install | down | kubectl ARGS... | demo | check-safety [CASE...] | image ARCHIVE`"""

import os
import sys
from pathlib import Path

from lab import cluster, install, programs
from lab.cache import LabError, log_progress
from lab.demo import demo
from lab.images import build_dockerfile
from lab.safety import check_safety


def up() -> None:
    reason = cluster.why_no_nodes()
    if reason:
        log_progress(f"{reason}, so this is the control plane alone: no pod will run")
    lab = cluster.start_persistent_lab(with_nodes=not reason)
    print(f"export KUBECONFIG={lab.layout.kubeconfig} PATH={programs.control_plane_bin()}:$PATH")


def down() -> None:
    log_progress("the lab is gone" if cluster.stop_persistent_lab() else "no lab was up")


def kubectl(*arguments: str) -> None:
    directory = cluster.persistent_lab().layout.directory
    program = str(programs.control_plane_bin() / "kubectl")
    os.execv(program, [program, f"--kubeconfig={directory}/kubeconfig", f"--cache-dir={directory}/.kube", *arguments])


def run(command: list[str]) -> None:
    match command:
        case ["fetch"]:
            cluster.fetch(with_nodes=not cluster.why_no_nodes())
        case ["up"]:
            up()
        case ["install"]:
            install.install_in_pods(cluster.persistent_lab())
        case ["demo"]:
            demo()
        case ["check-safety", *cases]:
            sys.exit(0 if check_safety(cases) else 1)
        case ["image", archive]:
            build_dockerfile(Path(archive))
        case ["down"]:
            down()
        case ["kubectl", *arguments]:
            kubectl(*arguments)
        case _:
            sys.exit(f"usage: {__doc__}")


try:
    run(sys.argv[1:])
except LabError as error:
    sys.exit(f"[lab] {error}")
except KeyboardInterrupt:
    sys.exit(130)
