"""A simulated executor, and what it is working on."""

import math
from collections import deque
from collections.abc import Callable, Collection, Iterator, Sequence

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from elbowroom.analysis.arrays import Mask, Vector
from elbowroom.analysis.interference.slowdowns import MIN_SLOWDOWN
from elbowroom.api import names
from elbowroom.api.core import MetadataView, Node, NodeStatus
from elbowroom.api.node_load import Bottleneck, NodeLoad
from elbowroom.api.policy import PlacementPolicy
from elbowroom.scheduling.contention import NodeAssignment
from elbowroom.scheduling.placement import pressure
from elbowroom.scheduling.placement.steering import label_changes
from elbowroom.scheduling.thresholds import SUSTAINED_READINGS
from elbowroom.simulation.engine.event_calendar import EventCalendar, PeriodicEvent
from elbowroom.simulation.exposure import MIN_IDLE_SECONDS
from elbowroom.simulation.imputation import LoadChange
from elbowroom.simulation.node_model import IDLE, SHARED_RESOURCES, Conditions, Consumption, NodeModel
from elbowroom.simulation.replay_plan import ExecutorRequest
from elbowroom.simulation.slowdown.model import SlowdownModel
from elbowroom.simulation.timelines import NodeTimeline

STARTING = -1  # In place of a step.


class Activity(Struct, eq=False, gc=False):
    """A task, or the executor's start."""

    step: int
    task: int
    launched: float
    end: float
    source: int  # The step that it belongs to. It differs from `step` where that one needs lost output again.
    is_over: bool = False


class SimulatedExecutor(Struct, eq=False, kw_only=True):
    number: int
    seat: ExecutorRequest
    guest: NodeAssignment
    use: Consumption  # While it works.
    slots: int
    warm_up: float
    cold_slots: int
    on_done: Callable[[tuple["SimulatedExecutor", Activity]], None]
    on_slowed: Callable[["SimulatedExecutor"], None]
    is_replacement: bool = False
    member: "SimulatedNode | None" = None
    scheduled: float = 0
    added: float | None = None
    left: float | None = None
    is_leaving: bool = False
    spread_as: tuple[str, str] | None = None
    luck: float = 1  # What the model does not know of this node.
    factor: float = 1
    counted: Consumption = IDLE  # What its node takes it to use.
    lack: Bottleneck | None = None  # While a neighbour slows it enough to be found.
    slowed_since: float = 0
    running: list[Activity] = []
    done: list[Activity] = []

    def begin(self, clock: EventCalendar, step: int, task: int, source: int, seconds: float) -> None:
        now = clock.now
        work = Activity(step, task, now, now + seconds * self.factor, source)
        self.running.append(work)
        clock.at(work.end, self.on_done, (self, work))

    def pace(self, clock: EventCalendar, factor: float) -> None:
        if factor != self.factor:
            for work in self.running:
                work.end = clock.now + (work.end - clock.now) * factor / self.factor
                clock.at(work.end, self.on_done, (self, work))
            self.factor = factor


# MERGED: The simulated nodes: their load, their executors' pace, and the labels that the controller would give them.

READING_SECONDS = 10


def pool_label(pool: str) -> str:
    return f"pool/{pool}"


class SimulatedNode(NodeModel):
    def __init__(self, site: NodeTimeline, place: int, changes: Iterator[LoadChange]) -> None:
        super().__init__(machine := site.machine)
        self.name = site.name
        self.place = place
        self.changes = changes
        self.workers: list[SimulatedExecutor] = []
        self.readings: deque[NodeLoad] = deque(maxlen=SUSTAINED_READINGS)
        self.pressured_resources: frozenset[Bottleneck] = frozenset()
        self.moves_under_way = 0
        labels = dict.fromkeys(map(pool_label, site.pools), "") | {names.AUTOSCALED: str(machine.is_elastic)}
        allocatable = {"cpu": f"{machine.allocatable_cpu:f}", "memory": f"{machine.allocatable_memory:f}"}
        self.node = Node(MetadataView(name=site.name, labels=labels), status=NodeStatus(allocatable=allocatable))

    def published(self) -> NodeLoad:
        """As admission and moves see it: the last reading, with the requests as they are now."""
        load = self.readings[-1]
        supplies = {
            name: replace(one, is_under_pressure=name in self.pressured_resources)
            for name, one in load.usage_by_resource.items()
        }
        return replace(load, free_cpu=self.free_cpu, free_memory=self.free_memory, usage_by_resource=supplies)


class SimulatedCluster:
    def __init__(
        self,
        clock: EventCalendar,
        members: Sequence[SimulatedNode],
        slowdown: SlowdownModel,
        placements: Collection[PlacementPolicy],
    ) -> None:
        """`placements` are those of the policies that steer."""
        self.members = members
        self.by_name = {member.name: member for member in members}
        self.on_room: list[Callable[[], None]] = []
        self.cpu: Vector = np.array([max(one.machine.allocatable_cpu, 0.001) for one in members])
        self.memory: Vector = np.array([one.machine.allocatable_memory for one in members], float)
        self.free_cpu: Vector = np.zeros(len(members))
        self.free_memory: Vector = np.zeros(len(members))
        self.busy: Vector = np.zeros(len(members))
        self.is_present = np.ones(len(members), bool)
        self._clock = clock
        self._slowdown = slowdown
        self._spreads = {one.spread for one in placements}
        self._draws_lots = any(one.random_percent for one in placements)
        self._factors: dict[Conditions, float] = {}
        self._labelled: dict[str, Mask] = {}
        self._unpaced: dict[SimulatedNode, None] = {}  # Ordered sets, so that a seed gives one result.
        self._unread: dict[SimulatedNode, None] = {}
        self._pacing = PeriodicEvent(clock, MIN_IDLE_SECONDS, self._pace_all)
        self._reading = PeriodicEvent(clock, READING_SECONDS, self._read_all)
        for member in members:
            self._change((member, next(member.changes)))
            self._label(member)
            for _ in range(SUSTAINED_READINGS):
                self._read(member)

    def having(self, label: str) -> Mask:
        if label not in self._labelled:
            self._labelled[label] = np.array([label in one.node.metadata.labels for one in self.members])
        return self._labelled[label]

    def with_room(self, pool: str | None, cpu: float, memory: float) -> Mask:
        fits = self.is_present & (self.free_cpu >= cpu - 1e-6) & (self.free_memory >= memory - 1)
        return fits if pool is None else fits & self.having(pool_label(pool))

    def occupy(self, member: SimulatedNode, cpu: float, memory: float, use: Consumption, sign: int) -> None:
        member.request(cpu, memory, sign)
        member.use(use, sign)
        self._update(member, has_more_room=sign < 0)

    def add(self, worker: SimulatedExecutor, member: SimulatedNode) -> None:
        worker.member, worker.counted = member, worker.use
        member.workers.append(worker)
        self.occupy(member, worker.guest.cpu_request, worker.guest.memory_request, worker.use, 1)

    def remove(self, worker: SimulatedExecutor) -> None:
        assert worker.member
        worker.member.workers.remove(worker)
        self.occupy(worker.member, worker.guest.cpu_request, worker.guest.memory_request, worker.counted, -1)

    def touch(self, member: SimulatedNode) -> None:
        """One of its executors has become idle or busy."""
        self._unpaced[member] = None
        self._pacing.ask()

    def reread(self, member: SimulatedNode) -> None:
        self._unread[member] = None
        self._reading.ask()

    def _change(self, due: tuple[SimulatedNode, LoadChange]) -> None:
        member, change = due
        following = next(member.changes, None)
        while following and following[0] <= self._clock.now:
            change, following = following, next(member.changes, None)
        member.load = change[1]
        self.is_present[member.place] = not member.load.is_absent
        self._update(member, has_more_room=True)
        if following:
            self._clock.at(following[0], self._change, (member, following))

    def _update(self, member: SimulatedNode, *, has_more_room: bool) -> None:
        if member.readings and member.free_cpu > self.free_cpu[member.place]:
            self._forget_ended_pods(member)
        self.free_cpu[member.place], self.free_memory[member.place] = member.free_cpu, member.free_memory
        self._pace(member)
        self.reread(member)
        for listener in self.on_room if has_more_room else ():
            listener()

    def _forget_ended_pods(self, member: SimulatedNode) -> None:
        """The controller takes them out of the readings that it has, so a label goes at once."""
        lasting = member.node_load()
        if lasting.usage_by_resource[Bottleneck.CPU].used < member.readings[-1].usage_by_resource[Bottleneck.CPU].used:
            member.readings.append(lasting)
            self._read(member)

    def _pace_all(self) -> None:
        members, self._unpaced = self._unpaced, {}
        for member in members:
            changed = [one for one in member.workers if bool(one.running) == (one.counted is IDLE)]
            for worker in changed:
                worker.counted = worker.use if worker.running else IDLE
                member.use(worker.use, 1 if worker.running else -1)
            if changed:
                self._pace(member)
                self.reread(member)

    def _pace(self, member: SimulatedNode) -> None:
        for worker in member.workers:
            conditions = member.conditions(worker.guest, worker.counted)
            if (factor := self._factors.get(conditions)) is None:
                factor = self._factors[conditions] = math.exp(self._slowdown.logarithms(np.array([conditions]))[0])
            worker.pace(self._clock, factor * worker.luck)
            worst = max(conditions[: len(SHARED_RESOURCES)])
            lack = SHARED_RESOURCES[conditions.index(worst)] if worst and factor >= MIN_SLOWDOWN else None
            began, worker.lack = lack and not worker.lack, lack
            if began:
                worker.slowed_since = self._clock.now
                worker.on_slowed(worker)

    def _read_all(self) -> None:
        members, self._unread = self._unread, {}
        for member in members:
            self._read(member)

    def _read(self, member: SimulatedNode) -> None:
        member.readings.append(latest := member.node_load())
        cpu, was_short = latest.usage_by_resource[Bottleneck.CPU], member.pressured_resources
        self.busy[member.place] = min(cpu.used / cpu.capacity, 1)
        member.pressured_resources = frozenset(
            name
            for name, supply in latest.usage_by_resource.items()
            if pressure.is_under_pressure(
                [one.usage_by_resource[name].used / supply.capacity for one in member.readings], name in was_short
            )
        )
        if member.moves_under_way:
            member.pressured_resources = pressure.with_labelled_pressure(
                member.published(), member.node
            ).pressured_resources
        if member.pressured_resources != was_short:
            self._label(member)
        if member.readings[0].usage_by_resource != latest.usage_by_resource:
            self.reread(member)

    def _label(self, member: SimulatedNode) -> None:
        labels = member.node.metadata.labels
        changes = label_changes(
            member.node, member.pressured_resources, self._spreads, places_at_random=self._draws_lots
        )
        for label, value in changes.items():
            if value is None:
                del labels[label]
            else:
                labels[label] = value
            self.having(label)[member.place] = value is not None
