"""A simulated executor, and what it is working on."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from msgspec import Struct

from elbowroom.api.node_load import Bottleneck
from elbowroom.scheduling.contention import NodeAssignment
from elbowroom.simulation.engine.clock import Clock
from elbowroom.simulation.host import IDLE, Use
from elbowroom.simulation.seats import Seat

if TYPE_CHECKING:
    from elbowroom.simulation.engine.fleet import Member

STARTING = -1  # In place of a step.


class Work(Struct, eq=False, gc=False):
    """A task, or the executor's start."""

    step: int
    task: int
    launched: float
    end: float
    source: int  # The step that it belongs to. It differs from `step` where that one needs lost output again.
    is_over: bool = False


class Worker(Struct, eq=False, kw_only=True):
    number: int
    seat: Seat
    guest: NodeAssignment
    use: Use  # While it works.
    slots: int
    warm_up: float
    cold_slots: int
    on_done: Callable[[tuple["Worker", Work]], None]
    on_slowed: Callable[["Worker"], None]
    is_replacement: bool = False
    member: "Member | None" = None
    scheduled: float = 0
    added: float | None = None
    left: float | None = None
    is_leaving: bool = False
    spread_as: tuple[str, str] | None = None
    luck: float = 1  # What the model does not know of this node.
    factor: float = 1
    counted: Use = IDLE  # What its node takes it to use.
    lack: Bottleneck | None = None  # While a neighbour slows it enough to be found.
    slowed_since: float = 0
    running: list[Work] = []
    done: list[Work] = []

    def begin(self, clock: Clock, step: int, task: int, source: int, seconds: float) -> None:
        now = clock.now
        work = Work(step, task, now, now + seconds * self.factor, source)
        self.running.append(work)
        clock.at(work.end, self.on_done, (self, work))

    def pace(self, clock: Clock, factor: float) -> None:
        if factor != self.factor:
            for work in self.running:
                work.end = clock.now + (work.end - clock.now) * factor / self.factor
                clock.at(work.end, self.on_done, (self, work))
            self.factor = factor
