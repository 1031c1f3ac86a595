"""`elbowroom advise`: what a whole cluster loses, and the defaults and quotas that would suit it."""

import sys
import textwrap
import time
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
)
from elbowroom.api.tuning import Objective
from elbowroom.cli.cluster import Session, Target, ask, namespace_name
from elbowroom.cli.logs import digests_of, select_logs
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
from elbowroom.cli.output import OutputFormat, OutputOption, paragraph, print_json, print_section, with_progress
from elbowroom.errors import InputError
from elbowroom.kube.usage_records import list_usage_records
from elbowroom.spark.eventlog.discovery import list_logs
from elbowroom.text import counted, printable
from elbowroom.tuning.cluster.advice import advice_for
from elbowroom.tuning.cluster.from_logs import history_from_digests
from elbowroom.tuning.cluster.history import ClusterHistory

# MERGED: Writes the advice out for people.

_MOST_CAUSES = 3
_MOST_NAMED = 5


def print_advice(advice: ClusterAdvice, most: int | None) -> None:
    if not (advice.since and advice.until and advice.defaults):
        print(paragraph(advice.message))
        return
    print(
        paragraph(f"{advice.message} They ran from {advice.since:%Y-%m-%d %H:%M} to {advice.until:%Y-%m-%d %H:%M} UTC.")
    )
    print_section(["JOB", "RUNS", "CORE-HOURS", "LOST", "TO"], [_loss(one) for one in advice.losses], most)
    _print_defaults(advice.defaults, most)
    has_prices = any(one.cost is not None for one in advice.namespaces)
    headings = ["NAMESPACE", "RUNS", "CORE-HOURS", "GIB-HOURS", *["COST"] * has_prices, "QUOTA", "QUEUE"]
    print_section(headings, [_use(one) for one in advice.namespaces], most)
    if any(one.quota for one in advice.namespaces):
        print("Only runs that have ended count. Add streams and other pods to a quota yourself.")
    nodes = [[_name(one.node), f"{one.slowed_jobs} of {one.jobs}", f"{one.slowdown:.1f}x"] for one in advice.slow_nodes]
    print_section(["SLOW NODE", "JOBS SLOWED", "TASKS TOOK"], nodes, most)
    problems = [
        [one.reason, printable(one.subject), str(one.jobs), str(one.runs), _amount(one.core_hours), _name(one.example)]
        for one in advice.problems
    ]
    print_section(["PROBLEM", "WITH", "JOBS", "RUNS", "CORE-HOURS", "SUCH AS"], problems, most)


def _print_defaults(advice: DefaultsAdvice, most: int | None) -> None:
    print(f"\n{paragraph(f'Defaults. {advice.message}', hanging=0)}")
    if advice.defaults:
        policy = {"spec": {"defaults": advice.defaults.model_dump(exclude_none=True)}}
        print("\n" + textwrap.indent(yaml.safe_dump(policy, sort_keys=False), "  "), end="")
    for title, effects in (("GAINS", advice.gainers), ("LOSES", advice.losers)):
        print_section(
            [title, "RUNTIME", "CORE-HOURS", "SAVED", "STATES ITSELF"], [_effect(one) for one in effects], most
        )
    for why, jobs in (("Fewer cores would be too few for", advice.held_back_by), ("Not judged:", advice.unjudged)):
        if jobs:
            more = f" and {len(jobs) - _MOST_NAMED} more" if len(jobs) > _MOST_NAMED else ""
            print("\n" + paragraph(f"{why} {', '.join(jobs[:_MOST_NAMED])}{more}.", hanging=0))


def _loss(loss: JobWaste) -> list[str]:
    shares = [f"{printable(name, 40)} {hours / loss.lost_core_hours:.0%}" for name, hours in loss.causes.items()]
    hours = map(_amount, (loss.core_hours, loss.lost_core_hours))
    return [_name(loss.job), str(loss.runs), *hours, ", ".join(shares[:_MOST_CAUSES])]


def _effect(effect: DefaultsEffect) -> list[str]:
    changes = (f"{round(one):+}%" for one in (effect.runtime_change_percent, effect.core_hours_change_percent))
    stated = ", ".join(name.rpartition(".")[2] for name in effect.stated)
    return [_name(effect.job), *changes, _amount(effect.core_hours_saved), stated or "-"]


def _use(use: NamespaceUsage) -> list[str]:
    amounts = map(_amount, (use.core_hours, use.memory_gib_hours, *([] if use.cost is None else [use.cost])))
    return [_name(use.namespace) or "-", str(use.runs), *amounts, _share(use.quota), _share(use.queue)]


def _share(share: ResourceShare | None) -> str:
    return f"{share.cores} cores, {share.memory_gib}Gi, {share.pods} pods" if share else "too few runs"


def _amount(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.2f}" if abs(value) >= 0.1 else f"{value:.3f}"


def _name(text: str) -> str:
    return printable(text, 70)


def advise(
    locations: Annotated[
        list[str] | None, typer.Argument(metavar="[LOCATION]...", help="Event logs, in place of the cluster's records.")
    ] = None,
    since: SinceOption = None,
    max_loss: Annotated[
        str, typer.Option(metavar="PERCENT", help="The most by which defaults may slow any one job.")
    ] = "10%",
    core_price: Annotated[float | None, typer.Option(help="Of a core for an hour.")] = None,
    memory_price: Annotated[float | None, typer.Option(help="Of a GiB for an hour.")] = None,
    limit: Annotated[int, typer.Option(min=0, help="The most rows in each table, or 0 for all.")] = 10,
    workers: WorkersOption = DEFAULT_WORKERS,
    namespace: OnlyNamespaceOption = None,
    all_namespaces: AllNamespacesOption = False,
    context: ContextOption = None,
    kubeconfig: KubeconfigOption = None,
    output: OutputOption = OutputFormat.TEXT,
) -> None:
    """Rank jobs by the core-hours that they lose, and advise on defaults, quotas and nodes."""

    settings, earliest = _settings(max_loss, core_price, memory_price), parse_since(since, time.time()) if since else 0
    if locations:
        workload = _from_logs(locations, earliest, namespace, workers)
    else:
        target = Target(namespace, all_namespaces or namespace is None, context, kubeconfig)
        workload = ask(target, lambda session: _from_cluster(session, earliest))
    advice = advice_for(workload, settings)
    if output is OutputFormat.JSON:
        print_json(advice.model_dump(mode="json"))
    else:
        print_advice(advice, limit or None)


def _settings(max_loss: str, core_price: float | None, memory_price: float | None) -> "AdvicePolicy":

    prices = {"coreHour": core_price or 0, "gibHour": memory_price or 0}
    stated = {"maxLossPercent": max_loss.strip().removesuffix("%"), "prices": prices if any(prices.values()) else None}
    try:
        return AdvicePolicy.model_validate(stated)
    except ValidationError as error:
        options = {"maxLossPercent": "--max-loss", "coreHour": "--core-price", "gibHour": "--memory-price"}
        mistake = error.errors()[0]
        raise InputError(f"{options[str(mistake['loc'][-1])]}: {mistake['msg']}") from None


async def _from_cluster(session: "Session", earliest: float) -> "ClusterHistory":

    await session.require(names.SPARK_DIAGNOSIS)
    return (await list_usage_records(session.cluster, session.namespace)).workload(since=earliest)


def _from_logs(locations: list[str], earliest: float, namespace: str | None, workers: int) -> "ClusterHistory":

    only = namespace_name(namespace) if namespace else None
    entries = select_logs((entry for location in locations for entry in list_logs(location)), earliest, 0, 1)
    ended = [entry.location for entry in entries if not entry.in_progress]
    results = with_progress(digests_of(ended, workers), len(ended))
    digests = [one for one in results if not isinstance(one, str)]
    troubles = [one for one in results if isinstance(one, str)]
    if troubles and not digests:
        raise InputError(troubles[0])
    if unfinished := len(entries) - len(ended):
        troubles.append(f"{counted(unfinished, 'log')} still being written, or left by a driver that died")
    for trouble in troubles:
        print(f"elbowroom: skipped {printable(trouble)}", file=sys.stderr)
    chosen = (
        one for one in digests if one.record.usage.started >= earliest and only in (None, one.record.job.namespace)
    )
    return history_from_digests(chosen, Objective())
