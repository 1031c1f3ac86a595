"""A lab with Elbowroom installed from its chart, which sizes each job to this machine's speed."""

import contextlib
import json
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from random import Random
from statistics import quantiles

from benchmarks.interference import pods
from benchmarks.placement import job, manifests
from benchmarks.placement.plan import Arm, Scene
from benchmarks.placement.records import Trial
from benchmarks.placement.trial import Runner
from lab.cache import LabError, say
from lab.cluster import Lab, temporary_lab, why_no_nodes
from lab.confinement import LINK_BITS_PER_SECOND, link_limit
from lab.install import install_in_pods
from lab.layout import NODES

_SIZING_TASKS = 36
_LINK_QUEUE = "2ms"  # Behind a longer one, the store's small buffers would get next to nothing.
_SIZED_LIKE = {"skewed": "shuffle"}


class Rig:
    def __init__(self, lab: Lab) -> None:
        self._lab = lab
        self._runs = 0
        self._task_seconds: dict[str, float] = {}

    def run(self, scene: Scene, arm: Arm) -> Trial:
        workload = _SIZED_LIKE.get(scene.workload, scene.workload)
        if workload not in self._task_seconds:  # This run also gives the job a profile, as a recurring one has.
            (sizing,) = self._run(Scene(name="sizing", workload=workload, work=0), Arm.UNDISTURBED, _SIZING_TASKS).jobs
            warm = sizing.run.tasks[_SIZING_TASKS // 2 : _SIZING_TASKS]
            self._task_seconds[workload] = quantiles(task.finished - task.launched for task in warm)[0]
        return self._run(scene, arm, round(scene.work / self._task_seconds[workload]))

    def _run(self, scene: Scene, arm: Arm, tasks: int) -> Trial:
        self._runs += 1
        trial = Runner(self._lab, f"run-{self._runs}", scene, arm, tasks).run()
        told = (f"{one.state} in {one.seconds:.0f}s on {' then '.join(one.nodes.values())}" for one in trial.jobs)
        say(f"  {scene.name}, {arm}, {tasks} tasks: {'; '.join(told)}; {trial.stolen:.0%} stolen")
        return trial


@contextlib.contextmanager
def running_rig() -> Iterator[Rig]:
    if reason := why_no_nodes():
        raise LabError(f"cannot record: {reason}")
    with temporary_lab(with_nodes=True) as lab:
        at_home = (
            f"--set-json={part}.nodeSelector={json.dumps(manifests.AT_HOME)}" for part in ("webhook", "controller")
        )
        install_in_pods(lab, *at_home)
        lab.kubectl("label", "nodes", "--all", f"elbowroom.io/network-capacity={LINK_BITS_PER_SECOND // 8}")
        for node in NODES:
            subprocess.run(lab.in_its_network(link_limit(node, _LINK_QUEUE)), check=True)
        shared, helpers = lab.layout.event_logs, Path(pods.__file__).parent
        for script in (Path(job.__file__), helpers / "loads.py"):
            shutil.copy(script, shared)
        (shared / "blob").write_bytes(Random(0).randbytes(job.REMOTE_BYTES))
        (shared / "no-delay").touch()
        store: list[str | Path] = [sys.executable, helpers / "store.py", shared, shared / "no-delay"]
        with subprocess.Popen(lab.in_its_network(store), stdin=subprocess.PIPE):
            yield Rig(lab)
