"""Identifies a run's job and program from its event log, in agreement with `api.applications.identity`."""

import re
from collections.abc import Sequence
from itertools import pairwise

from elbowroom.api import names
from elbowroom.api.applications.identity import (
    DRIVER_LABEL,
    distinct_name,
    generated_job,
    job_name,
    program_digest,
    submitted_name,
)
from elbowroom.api.conf.secrets import REDACTION_MARKERS, without_redacted
from elbowroom.spark.run import Run

_APPLICATION_LABELS = ("sparkoperator.k8s.io/app-name", "spark.operator/spark-app-name")
_DRIVER_ANNOTATION = "spark.kubernetes.driver.annotation."

_SPARK_SUBMIT = "org.apache.spark.deploy.SparkSubmit"
_YARN_MASTER = "org.apache.spark.deploy.yarn.ApplicationMaster"
_FLAGS = ("--verbose", "--supervise", "--load-spark-defaults")  # These options of spark-submit take no value.
_APPLICATION_FILE = re.compile(r"[^-=][^=]*\.(?:jar|py|r)|spark-internal|\w+-shell", re.IGNORECASE)


def namespace_of_run(run: Run) -> str:
    """The namespace that a log says it ran in. It is empty for a run outside Kubernetes."""
    is_on_kubernetes = run.settings.get("spark.master", "").startswith("k8s://")
    return run.settings.get("spark.kubernetes.namespace", "default" if is_on_kubernetes else "")


def job_of_run(run: Run) -> str:
    """The job name of the application that wrote this event log."""
    settings = without_redacted(run.settings)
    labels = {key.removeprefix(DRIVER_LABEL): value for key, value in settings.items() if key.startswith(DRIVER_LABEL)}
    name = next((labels[key] for key in _APPLICATION_LABELS if labels.get(key)), "")
    if not name:  # The job's code may have renamed it since it was submitted.
        submitted = submitted_name(settings.get("spark.kubernetes.driver.pod.name", ""))
        name = distinct_name(submitted, program_of_command(run.command)) if submitted else run.name
    if not name.strip("* ") or name in REDACTION_MARKERS:
        name = run.id
    elif generated_job(name) == job_name(run.name, {}):  # The job's code names it without the suffix.
        name = run.name
    return job_name(name, labels, settings.get(_DRIVER_ANNOTATION + names.JOB))


def program_of_command(command: str) -> str | None:
    """The program digest of a driver's command line. None if the log has none, or Spark has redacted it."""
    launcher, *words = command.split() or [""]
    if launcher == _SPARK_SUBMIT:
        index = _application_file_index(words)
        return program_digest(_option(words[:index], "--class"), "".join(words[index : index + 1]), words[index + 1 :])
    if launcher == _YARN_MASTER:
        files = (_option(words, name) for name in ("--primary-py-file", "--primary-r-file", "--jar"))
        end = max((index for index, word in enumerate(words) if word == "--properties-file"), default=len(words))
        start = words.index("--arg") if "--arg" in words else end
        arguments = [word for word in words[start:end] if word != "--arg"]
        return program_digest(_option(words, "--class"), next(filter(None, files), ""), arguments)
    if launcher.startswith("org.apache.spark.deploy.") or not launcher[:1].isalnum():
        return None
    return program_digest(launcher, "", words)


def _application_file_index(words: Sequence[str]) -> int:
    """Finds where spark-submit's options end. The JVM drops quotes, so an option's value may be several words."""
    positional = [
        index
        for index, (before, word) in enumerate(pairwise(["", *words]))
        if not word.startswith("-") and (before in _FLAGS or not before.startswith("--") or "=" in before)
    ]
    files = [index for index in positional if _APPLICATION_FILE.fullmatch(words[index])]
    return [*files, *positional, len(words)][0]


def _option(words: Sequence[str], name: str) -> str:
    return next((value for option, value in pairwise(words) if option == name), "")
