"""The choices and limits of `elbowroom simulate`. It has no dependencies, so that `--help` stays fast."""

from enum import StrEnum

MIN_REPLICATIONS, MAX_REPLICATIONS = 3, 999
MAX_NODES = 20_000


class ScoringStrategy(StrEnum):
    """How the simulated kube-scheduler scores nodes."""

    SPREAD = "spread"  # The least requested node, which is Kubernetes' default.
    BIN_PACKING = "bin-packing"
    LOAD_AWARE = "load-aware"  # The least used node.
    RANDOM = "random"


class QueueDiscipline(StrEnum):
    """The order of an admission queue, which starts an application only once there is room for its executors."""

    FIFO = "fifo"
    FAIR = "fair"
    SHORTEST_FIRST = "shortest-first"


class SlowdownModelKind(StrEnum):
    """The models of slowdown, simplest first."""

    SHARING = "sharing"  # The contention model that admission uses, without training.
    REPLAY = "replay"  # No slowdown, so tasks take their recorded times.
    LINEAR = "linear"
    NEURAL = "neural"


class SearchGoal(StrEnum):
    """The statistic that a policy search minimizes."""

    MEAN = "mean"
    P95 = "p95"
    DEADLINES = "deadlines"
    CORE_HOURS = "core-hours"
