"""One recorded run, as `elbowroom export` writes it. Moments are seconds after its circumstances' `submitted`."""

import base64
import zlib
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct, field

from elbowroom.api.conf.properties import ExecutorSizing, Resilience
from elbowroom.api.diagnosis import StoredTrace
from elbowroom.errors import InputError
from elbowroom.scheduling.contention import ResourceProfile
from elbowroom.simulation.options import MAX_NODES

# MERGED: What an event log does not say of a run: how it was placed, where its pods ran, and what else ran there.

TRACE_VERSION = 1
UNMEASURED = -1
_LARGEST_UNPACKED = 2**20

Amount = Annotated[float, Meta(ge=0, le=1e20)]
Seconds = Annotated[float, Meta(ge=0, le=1e8)]
Count = Annotated[int, Meta(ge=0, le=2**62)]
Offset = Annotated[int, Meta(ge=-(10**8), le=10**8)]
Percent = Annotated[int, Meta(ge=UNMEASURED, le=100)]


class TraceRecord(Struct, frozen=True, kw_only=True, rename="camel", omit_defaults=True):
    pass


class BackgroundSample(Struct, frozen=True, array_like=True, gc=False):
    """A node's load from one moment until the next, in percent of the node. Spark's pods are told apart."""

    since: Offset
    cpu: Percent = UNMEASURED  # Wanted, which is more than is used where Spark's pods press on the others.
    bursting_cpu: Percent = 0  # The part that pods want which use more than they request.
    bursting_requests: Percent = 0
    cpu_requests: Percent = 0
    memory_requests: Percent = 0
    memory: Percent = 0  # In use, by every pod.
    disk: Percent = UNMEASURED
    network: Percent = UNMEASURED
    spark_cpu: Percent = 0
    spark_cpu_requests: Percent = 0
    spark_memory_requests: Percent = 0
    deviation: Percent = 0  # How far the load strayed from these figures, on average, where spells have been joined.


class NodeCapacity(TraceRecord, frozen=True, kw_only=True):
    """In cores, bytes, and bytes a second. A disk or link of unknown capacity has 0."""

    cpu: Amount
    allocatable_cpu: Amount
    allocatable_memory: Amount
    disk: Amount = 0
    network: Amount = 0
    is_elastic: bool = False


class RecordedNode(TraceRecord, frozen=True, kw_only=True):
    name: str
    machine: NodeCapacity
    is_usable: bool = True  # By the run's executors.
    background: list[BackgroundSample] = []


class ExecutorPlacement(Struct, frozen=True, array_like=True, gc=False):
    id: str
    node: Count  # Its place among the nodes.
    created: Offset
    scheduled: Offset
    was_placed_at_random: bool = False


class DriverPlacement(TraceRecord, frozen=True, kw_only=True):
    node: Count | None = None
    cpu_request: Amount = 0
    memory_request: Amount = 0
    cpu: Amount = 0  # What it used while tasks ran.
    waited: Seconds = 0  # For a node.


class RunEnvironment(TraceRecord, frozen=True, kw_only=True):
    """Moments in its parts are seconds after `submitted`."""

    submitted: Annotated[float, Meta(ge=0, le=1e11)]
    until: Offset  # When the nodes were last looked at.
    held_seconds: Seconds = 0
    hold_obstacle: str = ""
    is_steered: bool = False
    may_move: bool = False
    scheduler: str = ""  # Empty for the default.
    labels: dict[str, str] = {}
    deadline_seconds: Amount | None = None
    is_ignored: bool = False
    sizing: ExecutorSizing
    resilience: Resilience = Resilience()
    profile: ResourceProfile | None = field(default=None, name="appetite")  # None for a job with no profile.
    grace_seconds: Count = 30
    asks_not_to_be_disrupted: bool = False
    is_tied: bool = False  # Its executors have a required pod affinity or spread.
    pool: str = ""  # Stands for its executors' selectors, node affinity and tolerations.
    usable_nodes: Annotated[int, Meta(ge=0, le=MAX_NODES)]
    driver: DriverPlacement = DriverPlacement()
    executors: list[ExecutorPlacement] = []
    nodes: list[RecordedNode] = []  # Its own, and then others that it could have used.

    def __post_init__(self) -> None:
        if any(one.node >= len(self.nodes) for one in self.executors):
            raise ValueError("an executor names a node that is not listed")
        sizing = self.sizing
        if not (sizing.executors > 0 and sizing.cores > 0 and min(sizing.cpu_request, sizing.memory_request) >= 0):
            raise ValueError("the sizing is not that of any executor")
        _validate_profile(self.profile or ResourceProfile())

    @property
    def driver_node(self) -> str | None:
        place = self.driver.node
        return self.nodes[place].name if place is not None and place < len(self.nodes) else None


def _validate_profile(appetite: ResourceProfile) -> None:
    if not (0 <= appetite.cpu <= 1 and min(appetite.disk, appetite.network) >= 0):
        raise ValueError("the appetite is not that of any task")


def pack_environment(circumstances: RunEnvironment) -> StoredTrace:
    data = base64.b64encode(zlib.compress(msgspec.json.encode(circumstances), 9))
    return StoredTrace(version=TRACE_VERSION, data=data.decode())


def unpack_environment(kept: StoredTrace) -> RunEnvironment:
    if kept.version != TRACE_VERSION:
        raise InputError(f"its trace has format {kept.version}, and this Elbowroom reads {TRACE_VERSION}")
    try:
        text = zlib.decompressobj().decompress(base64.b64decode(kept.data), _LARGEST_UNPACKED)
        return msgspec.json.decode(text, type=RunEnvironment)
    except (ValueError, zlib.error, RecursionError):
        raise InputError("its trace is damaged") from None


Moment = Annotated[float, Meta(ge=-1e8, le=1e8)]


class TracedExecutor(TraceRecord, frozen=True, kw_only=True):
    id: str
    added: Moment
    removed: Moment | None = None
    slots: Annotated[int, Meta(ge=1, le=4096)] = 1
    was_moved: bool = False
    replaces: str | None = None  # The executor whose move brought this one.


class TracedStage(TraceRecord, frozen=True, kw_only=True):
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


class Trace(TraceRecord, frozen=True, kw_only=True):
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
    profile: ResourceProfile = field(
        name="appetite"
    )  # What its tasks use. Its circumstances have what Elbowroom knew beforehand.
    ended: Moment
    environment: RunEnvironment = field(name="circumstances")
    executors: list[TracedExecutor]
    stages: Annotated[list[TracedStage], Meta(min_length=1)]

    def __post_init__(self) -> None:
        if max(max(stage.executors) for stage in self.stages) >= len(self.executors):
            raise ValueError("a task names an executor that is not listed")
        _validate_profile(self.profile)

    @property
    def treatment(self) -> str:
        """How it was placed. Two SparkPolicies that agree on this are one policy to learn from."""
        seen = self.environment
        steering = "steered and moved" if seen.may_move else "steered" if seen.is_steered else "not steered"
        return f"{steering}, by {seen.scheduler}" if seen.scheduler else steering
