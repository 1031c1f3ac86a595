"""`elbowroom tune`: a recurring job's recommended settings, as a patch for its manifest."""

import math
import re
import sys
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import typer
import yaml

from elbowroom.api.applications.adapters import KUBEFLOW, Adapter, adapter_of
from elbowroom.api.applications.identity import is_same_program
from elbowroom.api.tuning import Objective, TuningGoal, TuningState, parse_goal
from elbowroom.cli.cluster import Session, Target, ask
from elbowroom.cli.files import read_policies
from elbowroom.cli.logs import digests_of
from elbowroom.cli.lookup import parse_name
from elbowroom.cli.options import ContextOption, KubeconfigOption, NamespaceOption, error_prefix, parse_option
from elbowroom.cli.output import OutputFormat, OutputOption, paragraph, print_json
from elbowroom.cli.trials import find_tuned_job, run_trials
from elbowroom.errors import InputError
from elbowroom.spark.eventlog.discovery import list_logs
from elbowroom.text import counted, printable
from elbowroom.tuning.cluster.from_logs import history_from_digests
from elbowroom.tuning.cluster.history import JobKey
from elbowroom.tuning.job.probe import ProbeBudget
from elbowroom.tuning.job.recommendation import recommend
from elbowroom.units import parse_duration

# MERGED: Writes a recommendation out as a merge patch with comments, or as JSON.


class Tuned(NamedTuple):
    job: JobKey
    tuning: TuningState
    adapter: Adapter = KUBEFLOW


def print_recommendation(tuned: Tuned, *, explores: bool, output: OutputFormat) -> None:
    job, tuning = tuned.job, recommend(tuned.tuning, explores=explores)
    assert tuning.recommendation
    advised = tuning.recommendation
    patch = {"spec": tuned.adapter.with_settings({}, advised.changes)}
    if output is OutputFormat.JSON:
        about = {"namespace": job.namespace or None, "job": job.name, "patch": patch}
        trials = [one.model_dump(mode="json", exclude_none=True) for one in tuning.trials]
        print_json(about | advised.model_dump(mode="json") | {"trials": trials})
        return
    heading = f"{job}: {advised.evidence}, for {advised.goal}, from {counted(len(tuning.trials), 'run')}."
    comments = "\n".join(
        paragraph(text, hanging=0) for text in (heading, advised.message, *(one.message for one in advised.limits))
    )
    print(*(f"# {line}" for line in comments.splitlines()), yaml.safe_dump(patch).rstrip(), sep="\n")


_PROBES = "Trial copies"
_USUAL_RUNS = 6


def tune(
    sources: Annotated[
        list[str], typer.Argument(metavar="JOB|LOG...", help="A job or one of its applications, or its event logs.")
    ],
    goal: Annotated[str | None, typer.Option(help="fastest, cheapest or cheapest-within-deadline.")] = None,
    deadline: Annotated[str | None, typer.Option(help="Such as 30m. Implies cheapest-within-deadline.")] = None,
    policy: Annotated[Path | None, typer.Option(metavar="FILE", help="A SparkPolicy whose bounds to keep to.")] = None,
    verified: Annotated[bool, typer.Option("--verified", help="The best that has run, not the next to try.")] = False,
    probe: Annotated[bool, typer.Option("--run_trials", help="Run copies first.", rich_help_panel=_PROBES)] = False,
    runs: Annotated[
        int | None,
        typer.Option(min=1, max=20, help="The most.", show_default=str(_USUAL_RUNS), rich_help_panel=_PROBES),
    ] = None,
    core_hours: Annotated[float | None, typer.Option(help="The most, for all.", rich_help_panel=_PROBES)] = None,
    timeout: Annotated[str | None, typer.Option(help="The longest for one.", rich_help_panel=_PROBES)] = None,
    namespace: NamespaceOption = None,
    context: ContextOption = None,
    kubeconfig: KubeconfigOption = None,
    output: OutputOption = OutputFormat.TEXT,
) -> None:
    """Recommend a job's executors, memory, partitions and more, as a patch for its manifest."""

    wishes, budget = _wishes(goal, deadline, policy), _budget(probe, runs, core_hours, timeout)
    if len(sources) > 1 or _is_log(sources[0]):
        if probe:
            raise InputError("--probe needs an application in a cluster, not logs")
        tuned = _from_logs(sources, wishes)
    else:
        tuned = ask(Target(namespace, False, context, kubeconfig), lambda one: _live(one, sources[0], wishes, budget))
    print_recommendation(tuned, explores=not (verified or probe), output=output)


def _is_log(source: str) -> bool:
    looks_like_one = re.search(r"^\.{0,2}/|:/|\.(zstd?|lz4|lzf|snappy|gz|zip|json|log|inprogress)$", source)
    return bool(looks_like_one) or (0 < len(source.encode(errors="replace")) < 256 and Path(source).exists())


def _wishes(goal: str | None, deadline: str | None, policy: Path | None) -> dict[str, Any]:
    """The fields of an aim that the options replace."""

    wishes: dict[str, Any] = {}
    if policy:
        with error_prefix(str(policy)):
            first, *others = read_policies(policy)
            if others:
                raise InputError("holds several SparkPolicies; give the one that covers the job")
            if contradiction := first.spec.tuning.bounds.validation_error:
                raise InputError(f"the bounds contradict each other: {contradiction}")
        wishes = {name: getattr(first.spec.tuning, name) for name in ("goal", "bounds", "max_trials")}
    if deadline is not None:
        if not (seconds := parse_option("--deadline", parse_duration, deadline)):
            raise InputError("--deadline must be longer than 0s")
        wishes |= {"goal": TuningGoal.WITHIN_DEADLINE, "deadline_seconds": seconds}
    return wishes if goal is None else wishes | {"goal": parse_option("--goal", parse_goal, goal)}


def _budget(probe: bool, runs: int | None, core_hours: float | None, timeout: str | None) -> "ProbeBudget | None":

    if not probe:
        if (runs, core_hours, timeout) != (None, None, None):
            raise InputError("--runs, --core-hours and --timeout need --probe")
        return None
    if core_hours is not None and not core_hours > 0:
        raise InputError("--core-hours must be more than 0")
    seconds = None if timeout is None else parse_option("--timeout", parse_duration, timeout)
    return ProbeBudget(runs or _USUAL_RUNS, 3600 * (core_hours or math.inf), seconds)


def _from_logs(sources: list[str], wishes: dict[str, Any]) -> "Tuned":

    entries = [entry for source in sources for entry in list_logs(source)]
    readable = []
    for entry, digest in zip(entries, digests_of([one.location for one in entries], workers=1), strict=True):
        if not isinstance(digest, str):
            readable.append(digest)
        elif not entry.in_progress or len(entries) == 1:
            raise InputError(digest)
    digests = [one for one in readable if not one.observation.is_running] or readable
    if len(jobs := sorted({str(one.record.job) for one in digests})) != 1:
        found = f"are of several jobs ({printable(', '.join(jobs), 200)})" if jobs else "are not there"
        raise InputError(f"the logs {found}; give those of one job")
    if unfinished := len(entries) - len(digests):
        _say(f"elbowroom: skipped {counted(unfinished, 'log')} still being written, or left by a driver that died")
    newest_first = sorted(digests, key=lambda one: -one.observation.trial.started)
    program = next(
        (one.observation.manifest_conf.program for one in newest_first if one.observation.manifest_conf.program), None
    )
    own = [one for one in digests if is_same_program(one.observation.manifest_conf.program, program)]
    if others := len(digests) - len(own):
        _say(f"elbowroom: skipped {counted(others, 'log')} with another main class, file or arguments than the latest")
    ((job, tuning),) = history_from_digests(own, Objective(**wishes)).tunings.items()
    return Tuned(job, tuning)


async def _live(session: "Session", name: str, wishes: dict[str, Any], budget: "ProbeBudget | None") -> "Tuned":

    job = await find_tuned_job(session, parse_name(name))
    tuning = await run_trials(session, job, wishes, budget, _say) if budget else job.tuning
    if not tuning:
        raise InputError(
            f"there is too little history to tune {job.name}: no run with its main class, file and arguments has ended "
            "with an event log that the controller may read. Give its logs instead, or use --probe"
        )
    tuning = tuning.model_copy(update={"aim": tuning.aim.model_copy(update=wishes)})
    return Tuned(JobKey(job.namespace, job.name), tuning, adapter_of(job.application) if job.application else KUBEFLOW)


def _say(line: str) -> None:
    print(printable(line), file=sys.stderr)
