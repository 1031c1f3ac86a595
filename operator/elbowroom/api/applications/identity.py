"""Which recurring job an application is a run of.

Only what is surely a run's own stamp is dropped from a name: two jobs that share a history mislead each other,
while a job that is not recognised only goes without a prediction.
"""

import hashlib
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

JOB_KEY = "elbowroom.io/job"
_SCHEDULED_PARENT = "sparkoperator.k8s.io/scheduled-app-name"
DRIVER_LABEL = "spark.kubernetes.driver.label."

_NAME_DATE = r"20\d\d(?P<dash>[-./]?)(?:0[1-9]|1[0-2])(?P=dash)(?:0[1-9]|[12]\d|3[01])"
_HOUR = r"(?:[01]\d|2[0-3])"
_NAME_TIME = rf"{_HOUR}[-.:]?[0-5]\d(?:[-.:]?[0-5]\d(?:\.\d{{1,6}})?)?(?:z|\+00:?00)?"
_UNIX_TIME = r"(?:1[5-9]|20)\d{8}(?:\d{3}){0,3}$"  # 2017 to 2036, in seconds down to nanoseconds
_UUID = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
# A lone number after a date may be a shard, so it counts as an hour only after a "t" or a colon.
_NAME_STAMP = re.compile(
    rf"(?:^|[-.])(?:{_NAME_DATE}(?:[-.t]?{_NAME_TIME}|[t:]{_HOUR})?|{_UNIX_TIME}|{_UUID})(?=$|[-.])", re.ASCII
)
# The API server appends five of these characters to metadata.generateName, after cutting it to 58.
_RANDOM_SUFFIX = "[bcdfghjklmnpqrstvwxz2456789]{5}"
_MAX_GENERATE_NAME_LENGTH = 58
_GENERATED_NAME = re.compile(rf"(.+)[-.]{_RANDOM_SUFFIX}")


def job_name(name: str, labels: Mapping[str, str], declared: str | None = None) -> str:
    """`labels` are the application's merged with its driver's; `declared` is its `elbowroom.io/job` annotation."""
    for stated in (declared, labels.get(JOB_KEY), labels.get(_SCHEDULED_PARENT)):
        if stated and stated.strip():
            return _normalize(stated)
    if labels.get("dag_id") and labels.get("task_id"):
        return _airflow_task(labels)
    tidy = _normalize(name)
    return _NAME_STAMP.sub("", tidy).strip("-.") or tidy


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


def _airflow_task(labels: Mapping[str, str]) -> str:
    # No label holds a slash, so the parts cannot run together. Mapped instances often work on different tables.
    index = labels.get("map_index", "")
    return "/".join([labels["dag_id"], labels["task_id"], *([index] if index.isdigit() else [])])


def _normalize(name: str) -> str:
    return re.sub(r"[\s_]+", "-", name.strip().lower())


_DIGEST_LENGTH = 8

_YEAR, _MONTH, _DAY = r"20\d\d", r"(?:0[1-9]|1[0-2])", r"(?:0[1-9]|[12]\d|3[01])"
_MINUTE = r"[0-5]\d"
_ARGUMENT_TIME = rf"{_HOUR}(?:[-_.:]?{_MINUTE}){{1,2}}(?:\.\d{{1,9}})?(?:z|[+-]\d\d:?\d\d)?"
_ARGUMENT_DATE = rf"{_YEAR}(?:{_MONTH}{_DAY}|[-_./]{_MONTH}[-_./]{_DAY})"
_NUMERIC_STAMPS = (
    # After a dash, a lone number may be a shard.
    rf"{_ARGUMENT_DATE}(?:[-_t]?{_ARGUMENT_TIME}| (?=\d\d:){_ARGUMENT_TIME}|[t/]?{_HOUR})?",
    rf"{_DAY}[-./]{_DAY}[-./]{_YEAR}",
    rf"{_YEAR}[-/]{_MONTH}",
    rf"{_HOUR}:{_MINUTE}(?::{_MINUTE})?",
    r"(?!\d{4}0{6})(?:1[5-9]|20)\d{8}(?:\d{3}){0,3}(?:\.\d{1,9})?",  # Unix time. A round number is rather a count.
)
# Any other UUID may choose the data, as a tenant's does.
_RUN_ID = rf"(?:run|batch|execution|request|trace|correlation)[-_.]?(?:uu)?id[= ]{_UUID}"
_ARGUMENT_STAMP = re.compile(
    rf"{_RUN_ID}"
    rf"|(?<![a-z])(?:year[= ]{_YEAR}|(?:month|day|hour|minute)[= ]\d\d?)(?!\d)"
    rf"|(?<!\d)(?:{'|'.join(_NUMERIC_STAMPS)})(?!\d)",
    re.ASCII | re.IGNORECASE,
)


def program_digest(main_class: str, file: str, arguments: Sequence[str]) -> str:
    """The digest of an application's manifest. A script's main class is Spark's own runner, so it does not count."""
    is_script = file.lower().endswith((".py", ".r"))
    words = " ".join(["" if is_script else main_class, file, *arguments]).split()
    text = _ARGUMENT_STAMP.sub("*", " ".join(words))
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:_DIGEST_LENGTH]


def is_same_program(one: str | None, other: str | None) -> bool:
    """Whether two digests agree. One that is not known agrees with any."""
    return one is None or other is None or one == other
