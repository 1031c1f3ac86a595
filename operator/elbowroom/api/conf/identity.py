"""Which recurring job an application is a run of.

Only what is surely a run's own stamp is dropped from a name: two jobs that share a history mislead each other,
while a job that is not recognised only goes without a prediction.
"""

import re
from collections import Counter
from collections.abc import Iterable, Mapping

from elbowroom.api.conf.secrets import REDACTION_MARKERS, without_redacted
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
# The API server appends five of these characters to metadata.generateName, after cutting it to 58.
_RANDOM_SUFFIX = "[bcdfghjklmnpqrstvwxz2456789]{5}"
_MAX_GENERATE_NAME_LENGTH = 58
_GENERATED_NAME = re.compile(rf"(.+)[-.]{_RANDOM_SUFFIX}")


def job_name(name: str, labels: Mapping[str, str], declared: str | None = None) -> str:
    """`labels` are the application's merged with its driver's; `declared` is its `elbowroom.io/job` annotation."""
    for stated in (declared, labels.get(JOB_KEY), labels.get(_SCHEDULED_PARENT)):
        if stated and stated.strip():
            return _tidy(stated)
    if labels.get("dag_id") and labels.get("task_id"):
        return _airflow_task(labels)
    tidy = _tidy(name)
    return _STAMP.sub("", tidy).strip("-.") or tidy


def stable_name(name: str, generate_name: str) -> str:
    """An object's name without the random suffix of `metadata.generateName`. At admission the name may be empty."""
    prefix = generate_name[:_MAX_GENERATE_NAME_LENGTH]
    is_generated = prefix and (not name or (name.startswith(prefix) and len(name) == len(prefix) + 5))
    return generate_name.rstrip("-.") if is_generated else name


def generated_job(name: str) -> str | None:
    """The job that this name belongs to if it was generated. A name such as `load-pgsql` only looks generated."""
    match = _GENERATED_NAME.fullmatch(name)
    return job_name(match[1], {}) if match else None


def generated_jobs(jobs: Iterable[str]) -> dict[str, str]:
    """Given the job of each of a namespace's runs, maps the generated names among them to their real jobs.

    A random suffix never comes twice. So three or more names that differ only in such a suffix, and that have one
    run each, are one job.
    """
    single = {name: job for name, runs in Counter(jobs).items() if runs == 1 and (job := generated_job(name))}
    sizes = Counter(single.values())
    return {name: job for name, job in single.items() if sizes[job] >= 3}


def job_of_run(run: Run) -> str:
    """What `job_name` says of the application that wrote this event log."""
    settings = without_redacted(run.settings)
    labels = {key.removeprefix(DRIVER_LABEL): value for key, value in settings.items() if key.startswith(DRIVER_LABEL)}
    name = next((labels[key] for key in _APPLICATION_NAMES if labels.get(key)), run.name)
    if not name.strip("* ") or name in REDACTION_MARKERS:
        name = run.id
    elif generated_job(name) == job_name(run.name, {}):  # The job's code names it without the suffix.
        name = run.name
    return job_name(name, labels, settings.get(_DRIVER_ANNOTATION + JOB_KEY))


def _airflow_task(labels: Mapping[str, str]) -> str:
    # No label holds a slash, so the parts cannot run together. Mapped instances often work on different tables.
    index = labels.get("map_index", "")
    return "/".join([labels["dag_id"], labels["task_id"], *([index] if index.isdigit() else [])])


def _tidy(name: str) -> str:
    return re.sub(r"[\s_]+", "-", name.strip().lower())
