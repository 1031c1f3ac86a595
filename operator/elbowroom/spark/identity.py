"""Which recurring job an application is a run of.

Only what is surely a run's own stamp is dropped from a name: two jobs that share a history mislead each other,
while a job that is not recognised only goes without a prediction.
"""

import re
from collections.abc import Mapping

from elbowroom.spark.records import Run

JOB_KEY = "elbowroom.io/job"
_SCHEDULED_PARENT = "sparkoperator.k8s.io/scheduled-app-name"
_APPLICATION_NAMES = ("sparkoperator.k8s.io/app-name", "spark.operator/spark-app-name")
DRIVER_LABEL = "spark.kubernetes.driver.label."
_DRIVER_ANNOTATION = "spark.kubernetes.driver.annotation."

_DATE = r"20\d\d(?P<dash>[-./]?)(?:0[1-9]|1[0-2])(?P=dash)(?:0[1-9]|[12]\d|3[01])"
_HOUR = r"(?:[01]\d|2[0-3])"
_CLOCK = rf"{_HOUR}[-.:]?[0-5]\d(?:[-.:]?[0-5]\d(?:\.\d{{1,6}})?)?(?:z|\+00:?00)?"
_UNIX_TIME = r"(?:1[5-9]|20)\d{8}(?:\d{3}){0,3}$"  # 2017 to 2036, in seconds down to nanoseconds
_UUID = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
# A lone number after a date may be a shard, so it counts as an hour only after a "t" or a colon.
_STAMP = re.compile(rf"(?:^|[-.])(?:{_DATE}(?:[-.t]?{_CLOCK}|[t:]{_HOUR})?|{_UNIX_TIME}|{_UUID})(?=$|[-.])", re.ASCII)


def job_name(name: str, labels: Mapping[str, str], declared: str | None = None) -> str:
    """`labels` are the application's merged with its driver's; `declared` is its `elbowroom.io/job` annotation."""
    for stated in (declared, labels.get(JOB_KEY), labels.get(_SCHEDULED_PARENT)):
        if stated and stated.strip():
            return _tidy(stated)
    if labels.get("dag_id") and labels.get("task_id"):
        return _airflow_task(labels)
    tidy = _tidy(name)
    return _STAMP.sub("", tidy).strip("-.") or tidy


def job_of_run(run: Run) -> str:
    """What `job_name` says of the application that wrote this event log."""
    labels = {
        key.removeprefix(DRIVER_LABEL): value for key, value in run.settings.items() if key.startswith(DRIVER_LABEL)
    }
    name = next((labels[key] for key in _APPLICATION_NAMES if labels.get(key)), run.name)
    return job_name(name, labels, run.settings.get(_DRIVER_ANNOTATION + JOB_KEY))


def _airflow_task(labels: Mapping[str, str]) -> str:
    # No label holds a slash, so the parts cannot run together. Mapped instances often work on different tables.
    index = labels.get("map_index", "")
    return "/".join([labels["dag_id"], labels["task_id"], *([index] if index.isdigit() else [])])


def _tidy(name: str) -> str:
    return re.sub(r"[\s_]+", "-", name.strip().lower())
