"""One recorded run, as `elbowroom export` writes it. Moments are seconds after its circumstances' `submitted`."""

from typing import Annotated, Literal

from msgspec import Meta

from elbowroom.scheduling.contention import ResourceProfile
from elbowroom.simulation.circumstances import Amount, Circumstances, Count, Record, Seconds, check_appetite

Moment = Annotated[float, Meta(ge=-1e8, le=1e8)]


class TracedExecutor(Record, frozen=True, kw_only=True):
    id: str
    added: Moment
    removed: Moment | None = None
    slots: Annotated[int, Meta(ge=1, le=4096)] = 1
    was_moved: bool = False
    replaces: str | None = None  # The executor whose move brought this one.


class TracedStage(Record, frozen=True, kw_only=True):
    """One attempt. The last five have an entry for each attempt of a task."""

    id: int
    attempt: int = 0
    kind: str  # The same for this stage in the job's other runs.
    task_count: Count
    submitted: Moment
    completed: Moment
    failed: bool = False
    parents: tuple[int, ...] = ()
    input_bytes: Count = 0
    shuffle_read_bytes: Count = 0
    shuffle_write_bytes: Count = 0
    caches: bool = False
    executors: list[Count]  # Places among the trace's.
    indices: list[Count]
    launched: list[Moment]
    seconds: list[Seconds]
    succeeded: list[bool]

    def __post_init__(self) -> None:
        columns = self.executors, self.indices, self.launched, self.succeeded
        if not self.seconds or any(len(column) != len(self.seconds) for column in columns):
            raise ValueError("a stage's lists of tasks must have one length, of 1 or more")


class Trace(Record, frozen=True, kw_only=True):
    version: Literal[1]
    namespace: str
    name: str  # Of its SparkDiagnosis.
    application: str
    uid: str
    job: str
    input_size: Amount | None = None
    namespace_labels: dict[str, str] = {}
    policy: str | None = None
    predicted: tuple[Amount, Amount, Amount] | None = None  # The low end, the median and the high end.
    appetite: ResourceProfile  # What its tasks use. Its circumstances have what Elbowroom knew beforehand.
    ended: Moment
    circumstances: Circumstances
    executors: list[TracedExecutor]
    stages: Annotated[list[TracedStage], Meta(min_length=1)]

    def __post_init__(self) -> None:
        if max(max(stage.executors) for stage in self.stages) >= len(self.executors):
            raise ValueError("a task names an executor that is not listed")
        check_appetite(self.appetite)

    @property
    def treatment(self) -> str:
        """How it was placed. Two SparkPolicies that agree on this are one policy to learn from."""
        seen = self.circumstances
        steering = "steered and moved" if seen.may_move else "steered" if seen.is_steered else "not steered"
        return f"{steering}, by {seen.scheduler}" if seen.scheduler else steering
