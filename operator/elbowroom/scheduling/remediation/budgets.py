"""The cluster-wide budgets that resizes and moves share the rules of. Each kind is counted by itself."""

from collections.abc import Sequence

from elbowroom.api.diagnosis import Move, Resize
from elbowroom.api.policy import MovePolicy, ResizePolicy
from elbowroom.scheduling import thresholds
from elbowroom.units import format_duration


def spent_budget(
    actions: Sequence[Move] | Sequence[Resize], limits: MovePolicy | ResizePolicy, node: str, now: float
) -> tuple[str, str] | None:
    """The reason and message for refusing one more action on this node. `actions` are the cluster's, oldest first."""
    kind = "moves" if isinstance(limits, MovePolicy) else "resizes"
    window = format_duration(thresholds.BUDGET_WINDOW_SECONDS)
    made = [action for action in actions if not action.was_refused]
    recent = [action for action in made if now - action.time.timestamp() < thresholds.BUDGET_WINDOW_SECONDS]
    if sum(action.node == node for action in recent) >= limits.max_per_node:
        return "NodeBudgetSpent", f"its node has reached {kind}.maxPerNode ({limits.max_per_node} in {window})"
    if len(recent) >= limits.max_per_cluster:
        message = f"the cluster has reached {kind}.maxPerCluster ({limits.max_per_cluster} in {window})"
        return "ClusterBudgetSpent", message
    # The resizes of one poll have one cause, so they count as one outcome.
    by_time = {action.time: action for action in made if action.helped or action.was_ineffective}
    evaluated = list(by_time.values())[-thresholds.RECENT_OUTCOMES :]
    if (ineffective := sum(action.was_ineffective for action in evaluated)) > thresholds.MAX_INEFFECTIVE_OUTCOMES:
        message = f"{ineffective} of the cluster's last {len(evaluated)} {kind} failed or did not help"
        return f"{kind.capitalize()}DoNotHelp", message
    return None
