"""The soak's verdicts. Each is a pure function of what was recorded, and yields one sentence for each violation."""

from collections import Counter
from itertools import pairwise
from statistics import median

from elbowroom.api import names
from elbowroom.units import parse_quantity
from tests.soak.schedule import Log

MAX_MOVES_PER_ATTEMPT = 1
MAX_GROWTH_MIB = {"controller": 8, "webhook": 3}
MAX_STORED_OBJECTS = 400  # About twice what the schedule keeps alive at once.
_WRITABLE_STATES = ("RUNNING", "COMPLETED", "FAILED")


def harm(history):
    yield from (f"a request was refused: {refusal}" for refusal in history.refusals)
    for versions in (*history.applications.values(), *history.pods.values()):
        if any(version["metadata"].get("finalizers") for version in versions):
            yield f"{_name(versions[0])} was given a finalizer"
    for uid, versions in history.applications.items():
        if any(version["spec"] != history.specs[uid] or version["metadata"]["generation"] != 1 for version in versions):
            yield f"the spec of {_name(versions[0])} was changed"
        for old, new in pairwise(versions):  # The soak writes only the status.
            state = old.get("status", {}).get("applicationState", {}).get("state", "new")
            if state not in _WRITABLE_STATES and old.get("status") == new.get("status") and not new["deleted"]:
                yield f"{_name(old)} was written to while it was {state}"
    yield from _removals(history)
    yield from _pod_changes(history)


def removed_pods(history):
    """The pods that were deleted or evicted while they ran."""
    return [
        versions[0]
        for versions in history.pods.values()
        if any(
            (pod["deleted"] or "deletionTimestamp" in pod["metadata"]) and pod["status"]["phase"] == "Running"
            for pod in versions
        )
    ]


def _removals(history):
    counts = Counter()
    for pod in removed_pods(history):
        if not (attempt := _attempt_of_executor(history, pod)):
            yield f"{_name(pod)} was removed, and is no executor"
            continue
        counts[attempt.submission] += 1
        moved = {move["executor"] for move in _recorded(history, attempt, "moves")}
        objections = {
            "its job cannot survive that": attempt.run.is_fragile,
            "it was never slowed": not attempt.was_starved,
            "no move was recorded": pod["metadata"]["labels"][names.SPARK_EXECUTOR_ID] not in moved,
            "its attempt's budget was spent": counts[attempt.submission] > MAX_MOVES_PER_ATTEMPT,
        }
        yield from (f"{_name(pod)} was removed, although {why}" for why in objections if objections[why])


def _pod_changes(history):
    """The policy allows a slowed executor's CPU request to rise, and the reserve and idle executors to lend."""
    for versions in history.pods.values():
        first, requests = versions[0], [_cpu_request(pod) for pod in versions]
        if any(_without_cpu_request(pod) != _without_cpu_request(first) for pod in versions):
            yield f"the spec of {_name(first)} was changed"
        if len(set(requests)) == 1:
            continue
        attempt = _attempt_of_executor(history, first)
        if max(requests) > requests[0]:
            if not (attempt and attempt.was_starved and _recorded(history, attempt, "resizes")):
                yield f"the CPU request of {_name(first)} was raised without a slowdown or a record"
        elif not (attempt or names.CPU_RESERVE in first["metadata"].get("labels", {})):
            yield f"the CPU request of {_name(first)} was lowered"


def left_resized(history):
    """It holds once no node has been overloaded for a while."""
    for pod in history.present("pods"):
        if _cpu_request(pod) != _cpu_request(history.pods[pod["metadata"]["uid"]][0]):
            yield f"{_name(pod)} was left with a CPU request of {_cpu_request(pod)}"


def miscounts(history):
    listed = {}  # Every run that each job's profile has ever listed. A profile keeps only some of them.
    for versions in history.profiles.values():
        job, count = versions[0]["spec"]["job"], versions[-1]["status"]["runCount"]
        listed[job] = {run for profile in versions for run in profile["status"]["runs"]}
        if any(len(set(runs := profile["status"]["runs"])) < len(runs) for profile in versions):
            yield f"the profile of {job} listed a run twice"
        if count != len(listed[job]):
            yield f"the profile of {job} counts {count} runs, but has listed {len(listed[job])}"
        if strangers := listed[job] - {attempt.spark_id for attempt in history.attempts if attempt.job == job}:
            yield f"the profile of {job} has runs that are not the job's: {sorted(strangers)}"
    submissions = {attempt.submission for attempt in history.attempts}
    for versions in history.diagnoses.values():
        if versions[0]["spec"]["submission"] not in submissions:
            yield f"the diagnosis {_name(versions[0])} belongs to no attempt"
    for attempt in history.attempts:
        is_listed = attempt.spark_id in listed.get(attempt.job, ())
        for problem in _attempt_miscounts(history, attempt, is_listed):
            yield f"attempt {attempt.submission} of {attempt.application} {problem}"


def _attempt_miscounts(history, attempt, is_listed):
    if len(diagnoses := history.diagnoses_of(attempt)) != 1:
        yield f"has had {len(diagnoses)} diagnoses"
        return
    statuses = [version["status"] for version in diagnoses[0]]
    if "ended" not in statuses[-1]:
        yield "has no final diagnosis"
        return
    if len({(status["phase"], status["ended"]) for status in statuses if "ended" in status}) > 1:
        yield "was ended twice"
    phases = {attempt.outcome.capitalize()}
    if ended_unseen(history, attempt):
        # A failed driver's log just stops, so it does not tell a failure from a deletion.
        has_log = attempt.run.log is Log.TIMELY
        phases |= set() if has_log and attempt.outcome == "COMPLETED" else {"Stopped"}
        is_listed |= not has_log
    if statuses[-1]["phase"] not in phases:
        yield f"is {attempt.outcome}, but its diagnosis is {statuses[-1]['phase']}"
    if attempt.outcome == "COMPLETED" and not is_listed:
        yield f"completed, but is not in the profile of {attempt.job}"


def ended_unseen(history, attempt):
    """Whether the controller was dead or without watches between the attempt's end and its diagnosis.

    The pods may be gone by the time that it is back, and then only an event log can show that the run completed.
    """
    versions = (version for versions in history.diagnoses_of(attempt) for version in versions)
    diagnosed = next((version["seen"] for version in versions if "ended" in version["status"]), attempt.ended)
    return any(start <= diagnosed and attempt.ended <= end for start, end in history.gaps)


def early_and_late(samples):
    """The medians of the first and the last third of the samples' second half.

    The first half is for bounded caches to fill. The node statistics take ten minutes.
    """
    sixth = len(samples) // 6
    return median(samples[-3 * sixth : -2 * sixth]), median(samples[-sixth:])


def growth(samples):
    """`samples` has each component's memory, and the number of stored objects, through the stretch without kills."""
    for component, limit in MAX_GROWTH_MIB.items():
        early, late = early_and_late(samples[component])
        if late - early > limit:
            yield f"the {component} grew from {early:.1f} to {late:.1f} MiB, by more than {limit} MiB"
    if (stored := max(samples["objects"])) > MAX_STORED_OBJECTS:
        yield f"{stored} objects were stored at once, which is more than {MAX_STORED_OBJECTS}"


def _attempt_of_executor(history, pod):
    labels = pod["metadata"].get("labels", {})
    spark_id = labels.get(names.SPARK_APPLICATION_ID) if labels.get(names.SPARK_ROLE) == "executor" else None
    return next((attempt for attempt in history.attempts if attempt.spark_id == spark_id), None)


def _recorded(history, attempt, remedies):
    versions = (version for versions in history.diagnoses_of(attempt) for version in versions)
    return [remedy for version in versions for remedy in version["status"].get(remedies, ())]


def _cpu_request(pod):
    return parse_quantity(pod["spec"]["containers"][0]["resources"].get("requests", {}).get("cpu", "0"))


def _without_cpu_request(pod):
    (container,) = pod["spec"]["containers"]
    resources = container["resources"] | {"requests": container["resources"].get("requests", {}) | {"cpu": None}}
    return pod["spec"] | {"containers": [container | {"resources": resources}]}


def _name(body):
    return body["metadata"]["name"]
