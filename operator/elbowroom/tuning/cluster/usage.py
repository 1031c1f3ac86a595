"""What one run requested, and how much of it lay idle."""

from pydantic import Field

from elbowroom.api.schema import Schema

MOST_NODES = 12


class Usage(Schema):
    """Cores and memory are those requested, the driver's included. Memory is in GiB."""

    started: float
    """Seconds since the epoch."""
    seconds: float = Field(ge=0)
    """How long the driver ran."""
    pods: int = Field(ge=0)
    """The most at once."""
    cores: float = Field(ge=0)
    """The most at once."""
    memory: float = Field(ge=0)
    """The most at once."""
    core_seconds: float = Field(ge=0)
    """Cores times the seconds for which they were held."""
    memory_seconds: float = Field(ge=0)
    """Likewise."""
    idle_core_seconds: float = Field(default=0, ge=0)
    """Of executors' cores that had no task."""
    unused_memory_seconds: float = Field(default=0, ge=0)
    """Of heap beyond 1.2 times its peak, where that was sampled often enough."""
    peak_heap: int | None = Field(default=None, ge=0)
    """Of the fullest executor, in MiB, where it was sampled often enough."""
    peak_overhead: int | None = Field(default=None, ge=0)
    """What its processes held beyond that."""
    sizing: str = ""
    """Its executors' cores and heap, for people."""
    paces: dict[str, float] = Field(default_factory=dict, max_length=MOST_NODES)
    """For some of its nodes, how many times longer tasks took there than elsewhere, or than with no neighbour."""
