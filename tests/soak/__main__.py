"""Runs the soak, and prints a report whose last line is JSON. It exits with 1 if a check fails."""

import argparse
import contextlib
import json
import math
import pickle
import shutil
import signal
import sys
import threading
import time
import traceback
from collections import Counter, defaultdict

from lab import cluster
from lab.cache import CHECKOUT, LabError, log_progress
from lab.install import installed_on_loopback
from lab.processes import wait_for
from tests.cluster.world import World
from tests.operations.proxy import Proxy
from tests.soak import checks, faults
from tests.soak.churn import Churn
from tests.soak.history import COLLECTIONS, History
from tests.soak.schedule import FaultKind, Log, Run, Series, draw_schedule

RESTORE_TIMEOUT = 200  # A resize lasts two minutes, and must have been unneeded for one.
RECOVERY_SECONDS = 5  # What the controller gets to watch again after a fault.
MAX_PRINTED_PROBLEMS = 10


class Soak:
    def __init__(self, lab, components, proxies, schedule):
        self.lab, self.components, self.proxies, self.schedule = lab, components, proxies, schedule
        self.history = History()
        self.churn = Churn(lab, self.history)
        self.samples = defaultdict(list)
        self.injected = Counter()
        self.errors = []

    def run(self):
        """Plays the schedule, lets the controller catch up, and returns each check's violations."""
        schedule, churn, history = self.schedule, self.churn, self.history
        for collection in COLLECTIONS:
            self._spawn(history.record, self.lab, collection)
        for node in schedule.nodes:
            self._spawn(churn.play_node, node, node.slot < 2)
        wait_for("the permanent nodes", lambda: {0, 1} <= churn.nodes.keys())
        # One run lasts throughout, so that an executor outlives its resizes.
        lasting = self._spawn(churn.play_series, Series(-1, "lasting", (Run(("COMPLETED",), math.inf, 1, kept=1),)))
        threads = [self._spawn(self._inject_faults, name) for name in self.components]
        threads.append(self._spawn(self._sample))
        for series in schedule.series:
            churn.sleep_until(series.start)
            self._spawn(churn.play_series, series).name = "series"
        for thread in threads:
            thread.join()

        log_progress("waiting for the last runs, and for resizes to be restored")
        left_resized = _settled(lambda: checks.left_resized(history), RESTORE_TIMEOUT)
        churn.over.set()
        for thread in [lasting, *(thread for thread in threading.enumerate() if thread.name == "series")]:
            thread.join()
        return {
            "no run lost or counted twice": _settled(lambda: checks.miscounts(history), 60),
            "no job harmed": [*checks.harm(history), *left_resized],
            "flat memory": list(checks.growth(self.samples)),
            "no crash": [*self.errors, *self._crashes()],
        }

    def _spawn(self, function, *arguments):
        def guarded():
            try:
                function(*arguments)
            except Exception:
                self.errors.append(f"the soak itself failed: {traceback.format_exc()}")

        (thread := threading.Thread(target=guarded, daemon=True)).start()
        return thread

    def _inject_faults(self, name):
        component = self.components[name]
        for fault in self.schedule.faults[name]:
            self.churn.sleep_until(fault.start)
            if (code := component.process.poll()) is not None:
                self.errors.append(f"the {name} exited with {code}")
                component.start()
            log_progress(f"{fault.start:4.0f}s: {name}, {fault.kind} for {fault.seconds:.0f}s")
            began = time.time()
            faults.inject(fault, component, self.proxies[name])
            self.injected[f"{name} {fault.kind}"] += 1
            if name == "controller" and fault.kind in (FaultKind.KILL, FaultKind.OUTAGE, FaultKind.EXPIRED_WATCHES):
                self.history.gaps.append((began, time.time() + RECOVERY_SECONDS))

    def _sample(self):
        for second in range(int(self.schedule.steady_from), int(self.schedule.seconds)):
            self.churn.sleep_until(second)
            for name, component in self.components.items():
                self.samples[name].append(faults.resident_mib(component.pid))
            self.samples["objects"].append(sum(len(self.history.present(kind)) for kind in COLLECTIONS))

    def _crashes(self):
        for name, component in self.components.items():
            if (code := component.process.poll()) is not None:
                yield f"the {name} exited with {code}"
            if count := component.log.read_text().count("Traceback (most recent call last)"):
                yield f"the {name} logged {count} stack traces"

    def figures(self):
        history = self.history
        unseen = (attempt for attempt in history.attempts if checks.ended_unseen(history, attempt))
        specs = ({json.dumps(pod["spec"]) for pod in versions} for versions in history.pods.values())
        return {
            "applications": len(history.applications),
            "attempts": len(history.attempts),
            "completed": sum(attempt.outcome == "COMPLETED" for attempt in history.attempts),
            "endedUnseenWithoutLog": sum(attempt.run.log is not Log.TIMELY for attempt in unseen),
            "countedInProfiles": sum(profile["status"]["runCount"] for profile in history.present("profiles")),
            "evictedPods": len(checks.removed_pods(history)),
            "resizedPods": sum(len(distinct) > 1 for distinct in specs),
            "faults": dict(sorted(self.injected.items())),
            **{
                "storedObjects" if name == "objects" else f"{name}MiB": [
                    round(value, 1) for value in checks.early_and_late(samples)
                ]
                for name, samples in self.samples.items()
            },
        }


def _settled(check, seconds):
    """The check's violations that remain after this long."""
    with contextlib.suppress(LabError):
        wait_for("a check to pass", lambda: not list(check()), seconds, pause=2)
        return []
    return list(check())


@contextlib.contextmanager
def _installed(evidence):
    """Yields a lab, and its components with their proxies. Their logs are copied to `evidence` at the end."""
    with contextlib.ExitStack() as stack:
        lab = stack.enter_context(cluster.temporary_lab(with_nodes=False))
        components = dict(zip(("webhook", "controller"), stack.enter_context(installed_on_loopback(lab)), strict=True))
        proxies = {name: stack.enter_context(contextlib.closing(Proxy(lab))) for name in components}
        for name, component in components.items():
            stack.callback(shutil.copy, component.log, evidence)
            stack.callback(faults.kill_with_descendants, component)
            component.stop()
            component.server = proxies[name].url
            component.start()
        World(lab, *components.values(), "policy").set_policy(
            mode="Steer",
            selector={},
            moves={"maxPerAttempt": checks.MAX_MOVES_PER_ATTEMPT, "maxPerNode": 1000, "maxPerCluster": 1000},
            resizes={"maxPerNode": 1000, "maxPerCluster": 1000},
            diagnoses={"retention": "2m"},  # This bounds the number of stored objects.
        )
        yield lab, components, proxies


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.soak", description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--minutes", type=float, default=30)
    options = parser.parse_args()
    if options.minutes < 1:
        parser.error("--minutes must be at least 1")
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))
    (evidence := CHECKOUT / f"build/soak/seed-{options.seed}").mkdir(parents=True, exist_ok=True)
    with _installed(evidence) as installation:
        soak = Soak(*installation, draw_schedule(options.seed, 60 * options.minutes))
        verdicts = soak.run()
        figures = soak.figures()
        if options.minutes >= 10:  # Otherwise "no job harmed" may have had nothing to check.
            verdicts["remedies were exercised"] = [
                f"no {key}" for key in ("evictedPods", "resizedPods") if not figures[key]
            ]
        (evidence / "history.pickle").write_bytes(pickle.dumps((soak.history, soak.samples)))

    for name, value in figures.items():
        print(f"{name:22} {sum(value.values()) if name == 'faults' else value}")
    for check, problems in verdicts.items():
        print(f"{'FAIL' if problems else 'ok  '} {check}", *problems[:MAX_PRINTED_PROBLEMS], sep="\n       ")
    print(f"The logs and the recorded history are in {evidence.relative_to(CHECKOUT)}.")
    violations = {check: len(problems) for check, problems in verdicts.items()}
    has_passed = not any(violations.values())
    print(json.dumps(vars(options) | {"passed": has_passed, "violations": violations} | figures))
    return int(not has_passed)


if __name__ == "__main__":
    sys.exit(main())
