"""Keeps the accounts of the resizes in effect, and decides when each is restored.

Several executors can borrow from one pod. Each then records the pod's original request, less its own loan alone.
"""

from collections.abc import Mapping, Sequence

from msgspec import Struct
from msgspec.structs import replace

from elbowroom.api.resizes import ActiveResize, ContainerResize, CpuResources
from elbowroom.scheduling import thresholds

ByExecutor = Mapping[str, ActiveResize]  # By the uid of the executor's pod.


class RecentUse(Struct, frozen=True, kw_only=True):
    """The recent CPU use on an executor's node."""

    peaks: Mapping[str, float]  # Each changed pod's highest use in cores, by uid, and the executor's.
    requests: Mapping[str, float]  # Their current requests.
    is_contested: bool  # The node is busy, and another pod competes for its CPU.


def with_changes(active: ByExecutor, executor: str, new: ActiveResize) -> dict[str, ActiveResize]:
    """Adds changes to an executor's entry. Each pod keeps what it had before its first change."""
    changes = {change.uid: change for change in active[executor].changes} if executor in active else {}
    for change in new.changes:
        own = changes.get(change.uid)
        if change.borrowed:
            original = next((loan.before for loan in _loans(active, change.uid)), change.before)
            request = round(original.request - change.borrowed - (own.borrowed if own else 0), 3)
            changes[change.uid] = replace(change, before=original, after=replace(original, request=request))
        else:
            changes[change.uid] = replace(change, before=(own or change).before)
    return {**active, executor: replace(new, changes=list(changes.values()))}


def rebased(change: ContainerResize, current: CpuResources) -> ContainerResize:
    """Corrects a change that was planned on a loan or a raise that has been restored since."""
    before = change.before
    if change.borrowed and current.request > before.request:
        after = replace(current, request=round(current.request - change.borrowed, 3))
        return replace(change, before=current, after=after)
    is_raise = not (change.borrowed or change.is_cap)
    was_lowered = current.request <= before.request and current.ceiling <= before.ceiling
    return replace(change, before=current) if is_raise and was_lowered else change


def lender_resources(active: ByExecutor, loan: ContainerResize) -> CpuResources:
    """What a lender keeps after all its loans in `active`."""
    loans = _loans(active, loan.uid)
    original = loans[0].before if loans else loan.before
    request = round(original.request - sum(other.borrowed for other in loans), 3)
    return replace(original, request=max(request, min(thresholds.MIN_CPU_REQUEST, original.request)))


def restored_resources(
    remaining: ByExecutor, change: ContainerResize, current: CpuResources, node_cores: float
) -> CpuResources:
    """What a container gets back. A value that someone else has changed meanwhile is kept.

    A limit cannot be removed in place, so a pod that had none gets one of all its node's cores.
    """
    before, after = change.before, change.after
    if change.borrowed:
        lent = sum(loan.borrowed for loan in _loans(remaining, change.uid))
        return replace(current, request=max(current.request, round(before.request - lent, 3)))
    if change.is_cap:
        return replace(current, limit=before.limit or node_cores) if current.limit == after.limit else current
    request = before.request if before.request < current.request <= after.request else current.request
    limit = before.limit if before.ceiling < current.ceiling <= after.ceiling else current.limit
    return CpuResources(request, limit) if request <= (limit or request) else current


def why_restore(executor: str, active: ActiveResize, use: RecentUse | None, now: float) -> str | None:
    """Why the changes for a running executor are no longer wanted, or None. `use` is None without node statistics."""
    if not use:
        return None
    loans = (change for change in active.changes if change.borrowed and change.uid in use.peaks)
    if any(use.peaks[loan.uid] > use.requests[loan.uid] for loan in loans):
        return "a pod that lent CPU needs it back"
    if now - active.time < thresholds.MIN_RESIZE_SECONDS or executor not in use.peaks:
        return None
    own = use.peaks[executor]

    def is_needed(change: ContainerResize) -> bool:
        before, after = change.before, change.after
        if change.is_cap:
            is_at_cap = use.peaks.get(change.uid, 0) >= thresholds.IN_USE_SHARE * after.ceiling
            return is_at_cap and own >= thresholds.MIN_CPU_NEED_CORES
        if after.ceiling > before.ceiling and own >= thresholds.IN_USE_SHARE * before.ceiling:
            return True
        uses_it = own > min(before.request, thresholds.IN_USE_SHARE * after.request)
        return change.uid == executor and uses_it and use.is_contested

    return None if any(map(is_needed, active.changes)) else "the executor no longer needs it"


def _loans(active: ByExecutor, lender: str) -> Sequence[ContainerResize]:
    changes = (change for entry in active.values() for change in entry.changes)
    return [change for change in changes if change.uid == lender and change.borrowed]
