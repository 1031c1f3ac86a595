"""`elbowroom advise`: shows what a whole cluster wastes, and recommends default settings and quotas."""

import textwrap
from typing import Annotated

import typer
import yaml
from pydantic import ValidationError

from elbowroom.api import names
from elbowroom.api.advice import (
    AdvicePolicy,
    ClusterAdvice,
    DefaultsAdvice,
    DefaultsEffect,
    JobWaste,
    NamespaceUsage,
    ResourceShare,
    SharedProblem,
    SlowNode,
)
from elbowroom.api.tuning import Objective
from elbowroom.cli.cluster import KubectlOptions, Session, parse_namespace, with_session
from elbowroom.cli.logs import read_digests, select_logs
from elbowroom.cli.options import (
    DEFAULT_WORKERS,
    AllNamespacesOption,
    ContextOption,
    KubeconfigOption,
    OnlyNamespaceOption,
    SinceOption,
    WorkersOption,
    parse_since,
)
from elbowroom.cli.output import (
    OutputFormat,
    OutputOption,
    abbreviate,
    paragraph,
    print_json,
    print_notes,
    print_section,
    warn,
    with_progress,
)
from elbowroom.errors import InputError
from elbowroom.kube.usage_records import list_usage_records
from elbowroom.spark.eventlog.discovery import list_logs
from elbowroom.text import counted, printable
from elbowroom.tuning.cluster.advice import advice_for
from elbowroom.tuning.cluster.from_logs import history_from_digests
from elbowroom.tuning.cluster.history import ClusterHistory

_MAX_CAUSES = 3


def advise(
    locations: Annotated[
        list[str] | None,
        typer.Argument(metavar="LOCATION", help="Event log directories to read, instead of the cluster's diagnoses."),
    ] = None,
    since: SinceOption = None,
    max_loss: Annotated[
        str, typer.Option(metavar="PERCENT", help="Maximum slowdown that new defaults may cause for any one job.")
    ] = "10%",
    core_price: Annotated[float | None, typer.Option(metavar="PRICE", help="Price of one core-hour.")] = None,
    memory_price: Annotated[float | None, typer.Option(metavar="PRICE", help="Price of one GiB-hour.")] = None,
    limit: Annotated[int, typer.Option(min=0, metavar="N", help="Maximum rows per table, or 0 for all.")] = 10,
    workers: WorkersOption = DEFAULT_WORKERS,
    namespace: OnlyNamespaceOption = None,
    all_namespaces: AllNamespacesOption = False,
    context: ContextOption = None,
    kubeconfig: KubeconfigOption = None,
    output: OutputOption = OutputFormat.TEXT,
) -> None:
    """It also lists slow nodes, and problems that several jobs share. Given event logs, it needs no cluster.

    Examples:
      elbowroom advise --since 7d
      elbowroom advise s3://bucket/spark-events --core-price 0.04 --memory-price 0.005
    """
    policy, earliest = _advice_policy(max_loss, core_price, memory_price), parse_since(since)
    if locations:
        history = _from_logs(locations, earliest, namespace, workers)
    else:
        options = KubectlOptions(namespace, all_namespaces or namespace is None, context, kubeconfig)
        history = with_session(options, lambda session: _from_cluster(session, earliest))
    advice = advice_for(history, policy)
    if output is OutputFormat.JSON:
        print_json(advice.model_dump(mode="json"))
    else:
        _print_advice(advice, limit or None)


def _advice_policy(max_loss: str, core_price: float | None, memory_price: float | None) -> AdvicePolicy:
    prices = {"coreHour": core_price or 0, "gibHour": memory_price or 0}
    fields = {"maxLossPercent": max_loss.strip().removesuffix("%"), "prices": prices if any(prices.values()) else None}
    try:
        return AdvicePolicy.model_validate(fields)
    except ValidationError as error:
        options = {"maxLossPercent": "--max-loss", "coreHour": "--core-price", "gibHour": "--memory-price"}
        first = error.errors()[0]
        raise InputError(f"{options[str(first['loc'][-1])]}: {first['msg']}") from None


async def _from_cluster(session: Session, earliest: float) -> ClusterHistory:
    await session.require_crd(names.SPARK_DIAGNOSIS)
    return (await list_usage_records(session.client, session.namespace)).workload(since=earliest)


def _from_logs(locations: list[str], earliest: float, namespace: str | None, workers: int) -> ClusterHistory:
    only = parse_namespace(namespace) if namespace else None
    logs = select_logs((log for location in locations for log in list_logs(location)), earliest)
    finished = [log.location for log in logs if not log.in_progress]
    results = with_progress(read_digests(finished, workers), len(finished))
    digests = [result for result in results if not isinstance(result, InputError)]
    errors = [result for result in results if isinstance(result, InputError)]
    if errors and not digests:
        raise errors[0]
    for error in errors:
        warn(f"skipped {error}")
    digests = [digest for digest in digests if digest.is_finished]
    if unfinished := len(logs) - len(errors) - len(digests):
        warn(f"skipped {counted(unfinished, 'log')} still being written, or left by a driver that died")
    recent = (digest for digest in digests if digest.record.usage.started >= earliest)
    return history_from_digests(
        (digest for digest in recent if only in (None, digest.record.job.namespace)), Objective()
    )


def _print_advice(advice: ClusterAdvice, limit: int | None) -> None:
    if not (advice.since and advice.until and advice.defaults):
        print(paragraph(advice.message))
        return
    print(paragraph(_verdict(advice)))
    print(paragraph(f"{advice.message} Period: {advice.since:%Y-%m-%d %H:%M} to {advice.until:%Y-%m-%d %H:%M} UTC."))
    headers = ["JOB", "RUNS", "CORE-HOURS", "WASTED", "CAUSES (SHARE OF THE WASTE)"]
    print_section(headers, list(map(_waste_row, advice.losses)), limit, "--limit 0")
    print_notes([advice.right_sizing.message] if advice.right_sizing else [])
    _print_defaults(advice.defaults, limit)
    cost = ["COST"] if any(usage.cost is not None for usage in advice.namespaces) else []
    headers = ["NAMESPACE", "RUNS", "CORE-HOURS", "GIB-HOURS", *cost, "RECOMMENDED QUOTA", "RECOMMENDED QUEUE SHARE"]
    print_section(headers, list(map(_usage_row, advice.namespaces)), limit, "--limit 0")
    if any(usage.quota for usage in advice.namespaces):
        print("The quotas cover finished runs only. Add your streaming jobs and other pods to them.")
    headers = ["SLOW NODE", "JOBS SLOWED", "TASK TIME VS OTHER NODES"]
    print_section(headers, list(map(_node_row, advice.slow_nodes)), limit, "--limit 0")
    headers = ["SHARED PROBLEM", "SUBJECT", "JOBS", "RUNS", "CORE-HOURS", "EXAMPLE JOB"]
    print_section(headers, list(map(_problem_row, advice.problems)), limit, "--limit 0")


def _verdict(advice: ClusterAdvice) -> str:
    wasted = sum(waste.lost_core_hours for waste in advice.losses)
    if not (wasted and (requested := sum(usage.core_hours for usage in advice.namespaces))):
        return "No job wasted a significant number of core-hours."
    share = f"{wasted / requested:.0%} of the {_amount(requested)} requested"
    return f"{counted(len(advice.losses), 'job')} wasted {_amount(wasted)} core-hours, {share}."


def _print_defaults(advice: DefaultsAdvice, limit: int | None) -> None:
    print_notes([f"Default settings: {advice.message}"])
    if advice.defaults:
        policy = {"spec": {"defaults": advice.defaults.model_dump(exclude_none=True)}}
        print("\n" + textwrap.indent(yaml.safe_dump(policy, sort_keys=False), "  "), end="")
    for title, effects in (("JOB THAT GAINS", advice.gainers), ("JOB THAT LOSES", advice.losers)):
        headers = [title, "RUNTIME VS NOW", "CORE-HOURS VS NOW", "CORE-HOURS SAVED", "SET IN ITS MANIFEST"]
        print_section(headers, list(map(_effect_row, effects)), limit, "--limit 0")
    exceptions = {
        "These jobs rule out a default of fewer cores": advice.held_back_by,
        "The effect on these jobs could not be estimated": advice.unjudged,
    }
    print_notes(f"{text}: {abbreviate(jobs)}." for text, jobs in exceptions.items() if jobs)


def _waste_row(waste: JobWaste) -> list[str]:
    causes = [f"{printable(reason, 40)} {hours / waste.lost_core_hours:.0%}" for reason, hours in waste.causes.items()]
    hours = map(_amount, (waste.core_hours, waste.lost_core_hours))
    return [_name(waste.job), str(waste.runs), *hours, ", ".join(causes[:_MAX_CAUSES])]


def _effect_row(effect: DefaultsEffect) -> list[str]:
    changes = (f"{round(percent):+}%" for percent in (effect.runtime_change_percent, effect.core_hours_change_percent))
    explicit = ", ".join(name.rpartition(".")[2] for name in effect.stated)
    return [_name(effect.job), *changes, _amount(effect.core_hours_saved), explicit or "-"]


def _usage_row(usage: NamespaceUsage) -> list[str]:
    amounts = (_amount(value) for value in (usage.core_hours, usage.memory_gib_hours, usage.cost) if value is not None)
    return [_name(usage.namespace) or "-", str(usage.runs), *amounts, _resources(usage.quota), _resources(usage.queue)]


def _node_row(node: SlowNode) -> list[str]:
    return [_name(node.node), f"{node.slowed_jobs} of {node.jobs}", f"{node.slowdown:.1f}x"]


def _problem_row(problem: SharedProblem) -> list[str]:
    counts = str(problem.jobs), str(problem.runs)
    return [problem.reason, problem.subject, *counts, _amount(problem.core_hours), _name(problem.example)]


def _resources(share: ResourceShare | None) -> str:
    return f"{share.cores} cores, {share.memory_gib}Gi, {share.pods} pods" if share else "too few runs"


def _amount(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.2f}" if abs(value) >= 0.1 else f"{value:.3f}"


def _name(text: str) -> str:
    return printable(text, 70)
