"""`make demo`: runs the demo scenario, and prints what a user would then see with kubectl."""

import time

from lab import replay, scenario
from lab.cache import log_progress
from lab.cluster import NAMESPACE, Lab, temporary_lab, why_no_nodes
from lab.install import install_in_pods, installed_on_loopback


def demo() -> None:
    reason = why_no_nodes()
    if reason:
        log_progress(
            f"{reason}, so this is the control plane alone, on recorded logs: no pod runs, and nothing is resized"
        )
    with temporary_lab(with_nodes=not reason) as lab:
        began = time.monotonic()
        if reason:
            with installed_on_loopback(lab):
                replay.replay_main_path(lab)
        else:
            install_in_pods(lab)
            scenario.learn_from_small_runs(lab)
            scenario.run_beside_a_neighbour(lab)
            log_progress(f"{scenario.LARGE_NAME} ended with the right result")
        _show(lab, "describe", "sparkapplication", scenario.LARGE_NAME)
        _show(lab, "get", "sparkdiagnoses")
        log_progress(f"that took {time.monotonic() - began:.0f}s; removing the lab")
    if reason:
        log_progress(
            "those runs were recordings; run `sudo make demo` to see real Spark, the neighbour named, and the resize"
        )


def _show(lab: Lab, *arguments: str) -> None:
    print(f"\n$ kubectl -n {NAMESPACE} {' '.join(arguments)}\n{lab.kubectl('-n', NAMESPACE, *arguments)}", flush=True)
