"""What the cluster said of an attempt's pods. Moments are seconds since the epoch."""

from enum import Enum, auto

from msgspec import Struct


class Outcome(Enum):
    COMPLETED = auto()
    FAILED = auto()
    STOPPED = auto()  # Deleted or suspended.


class Said(Struct, frozen=True, gc=False):
    """Kubernetes' own words."""

    reason: str
    message: str = ""


class Exit(Struct, frozen=True, gc=False):
    code: int
    reason: str = ""
    message: str = ""  # The container's termination message.


class NodeSigns(Struct, frozen=True, kw_only=True, gc=False):
    """A pod's node, as it was while the pod left."""

    is_spot: bool = False
    taints: frozenset[str] = frozenset()
    is_gone: bool = False
    was_chosen: bool = False  # Karpenter taints a node and then deletes it by choice, but deletes first when forced to.


class PodFate(Struct, frozen=True, kw_only=True, gc=False):
    name: str
    container: str = ""
    executor: str | None = None  # None for the driver.
    node: str = ""
    memory_limit: float = 0
    created: float
    scheduled: float | None = None
    started: float | None = None
    left: float | None = None  # When it ended or was told to, whichever came first.
    was_deleted: bool = False  # Before it ended.
    unschedulable: Said | None = None  # The last refusal, even if it was scheduled later.
    obstacle: Said | None = None  # Likewise, why its container could not be made.
    disruption: Said | None = None
    exit: Exit | None = None
    signs: NodeSigns = NodeSigns()


class PodStory(Struct, frozen=True, kw_only=True):
    """Empty for an event log alone."""

    outcome: Outcome | None = None
    until: float = 0  # When it was gathered.
    driver: PodFate | None = None
    executors: tuple[PodFate, ...] = ()
    moved: frozenset[str] = frozenset()  # Executors that Elbowroom itself evicted.
    driver_log: str = ""  # Its last lines.
    operator_error: str = ""
    settings: dict[str, str] = {}  # From the manifest: memory sizes, and the secrets to mask.

    @property
    def ended(self) -> float:
        return (self.driver and self.driver.left) or self.until
