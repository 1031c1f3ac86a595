"""What is tried on the recorded runs."""

from msgspec import Struct

from elbowroom.api.meta import ObjectMeta
from elbowroom.api.policy import Mode, MovePolicy, PolicySpec, SparkPolicy, policy_for
from elbowroom.simulation.options import QueueDiscipline, ScoringStrategy
from elbowroom.simulation.trace import Trace
from elbowroom.text import counted


class SimulationScenario(Struct, frozen=True, kw_only=True):
    """None is as it was recorded, which for admission is with no queue."""

    policies: tuple[SparkPolicy, ...] | None = None
    scheduler: ScoringStrategy | None = None
    queue: QueueDiscipline | None = None
    nodes: int | None = None

    @property
    def name(self) -> str:
        policies = [f"policy {one.metadata.name} ({one.spec.mode})" for one in self.policies or ()]
        parts = (
            "the recorded policies" if self.policies is None else ", ".join(policies),
            self.scheduler and f"{self.scheduler} placement",
            self.queue and f"{self.queue} admission",
            self.nodes and counted(self.nodes, "node"),
        )
        return ", ".join(part for part in parts if part)

    def policy_for(self, trace: Trace) -> SparkPolicy:
        seen = trace.environment
        if self.policies is not None:
            return policy_for(self.policies, trace.namespace_labels, seen.labels)
        spec = PolicySpec(mode=Mode.STEER if seen.is_steered else Mode.OBSERVE, moves=MovePolicy(enabled=seen.may_move))
        return SparkPolicy(metadata=ObjectMeta(name=trace.policy or ""), spec=spec)


def baseline_scenarios(scenario: SimulationScenario) -> list[SimulationScenario]:
    """Each under no policy, on the same cluster."""
    placers = [SimulationScenario(policies=(), scheduler=one, nodes=scenario.nodes) for one in ScoringStrategy]
    return placers + [SimulationScenario(policies=(), queue=one, nodes=scenario.nodes) for one in QueueDiscipline]
