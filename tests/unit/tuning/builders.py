"""A made-up job whose best setting can be worked out on paper. It shows that the logic holds, and is no benchmark."""

import heapq
import json

from msgspec.structs import replace

from elbowroom.api.conf.parameters import MEMORY_METRICS_CONF, Parameter, configuration_of, to_spark_conf
from elbowroom.api.tuning import Objective, RecommendationStep, TuningState
from elbowroom.spark.run import Executor, Run, Stage, Task, TaskFailure
from elbowroom.tuning.job.observation import observe
from elbowroom.tuning.job.trials import learn
from elbowroom.units import MIB
from tests.builders import COMPUTING, START

DAY = 86_400
HEAP = "java.lang.OutOfMemoryError: Java heap space"
DIRECT_MEMORY = "java.lang.OutOfMemoryError: Direct buffer memory"


def setting(executors=4, cores=4, memory=8192, **others):
    stated = {Parameter.EXECUTORS: executors, Parameter.CORES: cores, Parameter.MEMORY: memory}
    return configuration_of(
        to_spark_conf(stated | {Parameter(name): one for name, one in others.items()}), runs_on_jvm=True
    )


def ran(
    had,
    day=0,
    *,
    tasks=4,
    seconds=100,
    peak=600,
    error=None,
    name="etl",
    settings=None,
    slow=None,
    barrier=False,
    resident=0,
    command="",
    operators=COMPUTING,
):
    """Ten seconds of driver, and then one stage. `slow` maps a host to how many times longer its tasks take."""
    began = START + day * DAY
    executors = [
        Executor(
            id=str(n),
            host=f"node-{n}",
            cores=had[Parameter.CORES],
            added=began,
            peak_heap_bytes=peak * MIB,
            peak_resident_bytes=resident * MIB,
        )
        for n in range(had[Parameter.EXECUTORS])
    ]
    free = sorted((began + 10, core, one.id) for one in executors for core in range(one.cores))
    done = []
    for number in range(tasks):
        launched, core, executor = heapq.heappop(free)
        took = seconds * (slow or {}).get(f"node-{executor}", 1)
        heapq.heappush(free, (launched + took, core, executor))
        times = {"launched": launched, "finished": launched + took, "run_seconds": took, "cpu_seconds": took}
        outcome = {"succeeded": False, "failure": TaskFailure("ExceptionFailure", error)} if error else {}
        done.append(Task(id=number, index=number, stage=0, executor=executor, input_records=1000, **times, **outcome))
    ended = max(task.finished for task in done)
    stage = Stage(
        id=0,
        task_count=tasks,
        submitted=began + 10,
        completed=ended,
        operators=operators,
        failed=bool(error),
        is_barrier=barrier,
    )
    return Run(
        id=f"{name}-{day}",
        name=name,
        started=began,
        ended=ended,
        complete=True,
        failed=bool(error),
        failure=error and f"Job aborted due to stage failure: Task 0 in stage 0.0 failed 4 times: {error}",
        settings=to_spark_conf(had) | MEMORY_METRICS_CONF | (settings or {}),
        stages=[stage],
        executors=executors,
        tasks=done,
        command=command,
    )


class Job:
    """As in a cluster: its manifest stays as written, and each run may have another setting."""

    def __init__(self, written=None, aim=None, **shape):
        self.written, self.aim, self.shape = written or setting(), Objective.model_validate(aim or {}), shape
        self.tuning, self.runs = None, []

    @property
    def advised(self):
        return self.tuning.recommendation

    def run(self, had=None, findings=(), input_size=None, **shape):
        had = had or (self.advised.setting if self.tuning else self.written)
        run = ran(had, len(self.runs), **self.shape | shape)
        asked = observe(run, []).manifest_conf
        asked = replace(asked, untuned=asked.untuned | to_spark_conf(self.written))
        self.runs.append((had, run.seconds))
        self.tuning = learn(self.tuning, observe(run, findings, manifest_conf=asked, input_size=input_size), self.aim)
        as_stored = json.dumps(self.tuning.model_dump(mode="json"), sort_keys=True)
        self.tuning = TuningState.model_validate_json(as_stored)
        return self.advised

    def settle(self):
        while not self.tuning or self.advised.step is not RecommendationStep.SETTLED:
            assert len(self.runs) < 25
            self.run()
        return self.advised
