"""Whether the controller gets its evidence. Its own reports decide, since the user's rights and routes are not its."""

from collections.abc import Callable, Iterable, Sequence

from elbowroom.api.diagnosis import DiagnosisPhase
from elbowroom.api.node_load import Heartbeat
from elbowroom.api.policy import LOG_VOLUMES_CONDITION
from elbowroom.api.summaries import ConditionSummary, DiagnosisSummary
from elbowroom.cli.checkup.seen import Deployment, Result, Seen, Status, Unseen
from elbowroom.text import counted
from elbowroom.units import format_duration

_RECENT_SECONDS = 86400
_MOST_NAMED = 5
_BUCKET_ACCESS = "Give the controller an identity with serviceAccount.annotations, or keys with controller.env."
_VOLUME_ACCESS = (
    "Mount the volume at the drivers' path with controller.volumes and controller.volumeMounts, and put the logs' "
    "group in controller.supplementalGroups."
)
_KUBELET_ACCESS = (
    "The controller needs a route to the kubelets' port, and the cluster's CA must have signed their certificates. "
    "Otherwise choose another controller.kubeletAccess."
)

_Report = tuple[DiagnosisSummary, ConditionSummary]


def check_event_logs(seen: Seen) -> Result:
    policies = [] if isinstance(seen.policies, Unseen) else seen.policies
    if not isinstance(seen.policies, Unseen) and not any(one.spec.event_logs.allowed_locations for one in policies):
        message = "no SparkPolicy allows a location, so no log is read and no runtime is learned"
        return Result(Status.WARNING, message, "List where jobs write them under spec.eventLogs.allowedLocations.")
    volumes = [
        (policy.metadata.name, one)
        for policy in policies
        for one in (policy.status.conditions if policy.status else [])
        if (one.type, one.observed_generation) == (LOG_VOLUMES_CONDITION, policy.metadata.generation)
    ]
    if closed := [f"{one.message} (in the policy {name})" for name, one in volumes if one.status == "False"]:
        return Result(Status.FAILED, f"the controller cannot read {closed[0]}", _VOLUME_ACCESS)
    if result := _judge_runs_logs(seen):
        return result
    if volumes:
        return Result(Status.OK, f"the controller {volumes[0][1].message}; no run has ended yet")
    return Result(Status.UNKNOWN, "no run has ended yet, so the controller has not tried to read one")


def _judge_runs_logs(seen: Seen) -> Result | None:
    if isinstance(seen.diagnoses, Unseen):
        return seen.diagnoses.result
    # A driver that failed may never have written a log.
    telling = (
        (brief, log)
        for brief, log in _reports(seen.diagnoses, "EventLog")
        if log.reason != "NeverStarted" and (log.reason != "NotFound" or brief.status.phase is DiagnosisPhase.COMPLETED)
    )
    latest = _latest(telling, lambda brief: brief.spec.event_log_directory)
    if broken := [one for one in latest if one[1].reason in ("Unreadable", "NotFound", "TooSlow", "TooLarge")]:
        is_volume = (broken[0][0].spec.event_log_directory or "").lower().startswith(("/", "file:"))
        advice = _VOLUME_ACCESS if is_volume else _BUCKET_ACCESS
        return Result(Status.FAILED, _told(broken[0], seen.now), f"{advice} The next run there checks it again.")
    read = [brief for brief, log in latest if log.status == "True"]
    if barred := [one for one in latest if one[1].reason == "NotAllowed"]:
        advice = "Add it to the policy that covers that application. The next run there checks it again."
        return Result(Status.WARNING if read else Status.FAILED, _told(barred[0], seen.now), advice)
    if read:
        places = _some([brief.spec.event_log_directory or "" for brief in read])
        return Result(Status.OK, f"the controller read the latest log under {places}")
    if latest:
        advice = "Set spark.eventLog.enabled and spark.eventLog.dir in the jobs' sparkConf."
        return Result(Status.WARNING, _told(latest[0], seen.now), advice)
    return None


def check_node_statistics(seen: Seen) -> Result:
    for part in (seen.heartbeat, seen.load):
        if isinstance(part, Unseen):
            return part.result
    is_vouched_for = isinstance(seen.heartbeat, Heartbeat) and seen.heartbeat.is_fresh(seen.now)
    if not is_vouched_for or seen.load is None or isinstance(seen.load, Unseen):
        return Result(Status.UNKNOWN, "the controller, which reads them, is not reporting")
    if isinstance(seen.controller, Deployment) and "--kubelet-access=off" in seen.controller.container.args:
        message = "they are turned off: there is no risk rating, steering or move, and no neighbour is named"
        return Result(Status.WARNING, message, "Set controller.kubeletAccess to direct.")
    if not (nodes := seen.load.load.nodes):
        return Result(Status.UNKNOWN, "the cluster has no nodes")
    if not (silent := sorted(name for name, load in nodes.items() if not load.usage_by_resource)):
        return Result(Status.OK, f"fresh from {len(nodes)} of {counted(len(nodes), 'node')}")
    message = f"none from {len(silent)} of {counted(len(nodes), 'node')}: {_some(silent)}"
    advice = f"{seen.logs_command('controller')} says why. {_KUBELET_ACCESS}"
    return Result(Status.FAILED if len(silent) == len(nodes) else Status.WARNING, message, advice)


def check_drivers(seen: Seen) -> Result:
    if isinstance(seen.diagnoses, Unseen):
        return seen.diagnoses.result
    # A driver stops answering as it ends, so one that was read speaks for its whole namespace.
    reports = _recent(_reports(seen.diagnoses, "LiveMetrics"))
    reached = {brief.metadata.namespace for brief, live in reports if live.status == "True"}
    if unreached := [one for one in reports if one[0].metadata.namespace not in reached]:
        advice = "Leave the Spark UI on, and let the controller through NetworkPolicies to its port, 4040 by default."
        return Result(Status.WARNING, _told(unreached[0], seen.now), advice)
    if reached:
        return Result(Status.OK, f"the controller has read running drivers in {_some(sorted(reached))}")
    return Result(Status.UNKNOWN, "no driver has been seen running yet")


def _reports(briefs: Iterable[DiagnosisSummary], type_: str) -> list[_Report]:
    return [(brief, condition) for brief in briefs if (condition := brief.condition(type_))]


def _recent(reports: Iterable[_Report]) -> list[_Report]:
    """Latest first, back to a day before the latest: a place that is no longer used stops counting."""
    ordered = sorted(reports, key=lambda one: one[0].recency, reverse=True)
    return [one for one in ordered if ordered[0][0].began - one[0].began <= _RECENT_SECONDS]


def _latest(reports: Iterable[_Report], place_of: Callable[[DiagnosisSummary], str | None]) -> list[_Report]:
    by_place: dict[str | None, _Report] = {}
    for report in _recent(reports):
        by_place.setdefault(place_of(report[0]), report)
    return list(by_place.values())


def _told(report: _Report, now: float) -> str:
    brief, condition = report
    age = format_duration(max(0, now - brief.began))
    return f"for {brief.metadata.namespace}/{brief.spec.application}, begun {age} ago: {condition.message}"


def _some(items: Sequence[str]) -> str:
    rest = len(items) - _MOST_NAMED
    return ", ".join(items[:_MOST_NAMED]) + (f" and {rest} more" if rest > 0 else "")
