"""What a user can choose among. The command line imports this, so it imports nothing."""

from enum import StrEnum

MIN_REPLICATIONS, MAX_REPLICATIONS = 3, 999
MAX_NODES = 20_000


class ScoringStrategy(StrEnum):
    SPREAD = "spread"  # Kubernetes' default: the least requested node.
    BIN_PACKING = "bin-packing"
    LOAD_AWARE = "load-aware"  # The least used node.
    RANDOM = "random"


class QueueDiscipline(StrEnum):
    """Each starts an application only once there is room for its executors, and differs in whose turn it is."""

    FIFO = "fifo"
    FAIR = "fair"
    SHORTEST_FIRST = "shortest-first"


class SlowdownModelKind(StrEnum):
    """Simplest first."""

    SHARING = "sharing"  # Untrained: what admission expects.
    REPLAY = "replay"  # Untrained: recorded times as they are.
    LINEAR = "linear"
    NEURAL = "neural"


class SearchGoal(StrEnum):
    MEAN = "mean"
    P95 = "p95"
    DEADLINES = "deadlines"
    CORE_HOURS = "core-hours"
