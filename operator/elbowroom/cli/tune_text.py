"""Writes a recommendation out as a merge patch with comments, or as JSON."""

from typing import NamedTuple

import yaml

from elbowroom.api.applications.adapters import KUBEFLOW, Adapter
from elbowroom.api.tuning import TuningState
from elbowroom.cli.output import Format, paragraph, print_json
from elbowroom.text import counted
from elbowroom.tuning.cluster.history import JobKey
from elbowroom.tuning.job.recommendation import recommend


class Tuned(NamedTuple):
    job: JobKey
    tuning: TuningState
    adapter: Adapter = KUBEFLOW


def print_recommendation(tuned: Tuned, *, explores: bool, output: Format) -> None:
    job, tuning = tuned.job, recommend(tuned.tuning, explores=explores)
    assert tuning.recommendation
    advised = tuning.recommendation
    patch = {"spec": tuned.adapter.with_settings({}, advised.changes)}
    if output is Format.JSON:
        about = {"namespace": job.namespace or None, "job": job.name, "patch": patch}
        trials = [one.model_dump(mode="json", exclude_none=True) for one in tuning.trials]
        print_json(about | advised.model_dump(mode="json") | {"trials": trials})
        return
    heading = f"{job}: {advised.evidence}, for {advised.goal}, from {counted(len(tuning.trials), 'run')}."
    comments = "\n".join(
        paragraph(text, hanging=0) for text in (heading, advised.message, *(one.message for one in advised.limits))
    )
    print(*(f"# {line}" for line in comments.splitlines()), yaml.safe_dump(patch).rstrip(), sep="\n")
