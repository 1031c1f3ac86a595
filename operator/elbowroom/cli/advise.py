"""`elbowroom advise`: what a whole cluster loses, and the defaults and quotas that would suit it."""

import sys
import time
from typing import TYPE_CHECKING, Annotated

import typer

from elbowroom.cli.live import AllNamespacesOption, ContextOption, KubeconfigOption, OnlyNamespaceOption, Target, ask
from elbowroom.cli.options import USUAL_WORKERS, SinceOption, WorkersOption
from elbowroom.cli.output import Format, OutputOption, print_json, with_progress
from elbowroom.errors import InputError
from elbowroom.text import counted, printable

if TYPE_CHECKING:
    from elbowroom.api.advice import AdvicePolicy
    from elbowroom.cli.cluster.session import Session
    from elbowroom.tuning.cluster.history import ClusterHistory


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
    workers: WorkersOption = USUAL_WORKERS,
    namespace: OnlyNamespaceOption = None,
    all_namespaces: AllNamespacesOption = False,
    context: ContextOption = None,
    kubeconfig: KubeconfigOption = None,
    output: OutputOption = Format.TEXT,
) -> None:
    """Rank jobs by the core-hours that they lose, and advise on defaults, quotas and nodes."""
    from elbowroom.cli.advise_text import print_advice
    from elbowroom.cli.backfilling.choices import parse_since
    from elbowroom.tuning.cluster.advice import advice_for

    settings, earliest = _settings(max_loss, core_price, memory_price), parse_since(since, time.time()) if since else 0
    if locations:
        workload = _from_logs(locations, earliest, namespace, workers)
    else:
        target = Target(namespace, all_namespaces or namespace is None, context, kubeconfig)
        workload = ask(target, lambda session: _from_cluster(session, earliest))
    advice = advice_for(workload, settings)
    if output is Format.JSON:
        print_json(advice.model_dump(mode="json"))
    else:
        print_advice(advice, limit or None)


def _settings(max_loss: str, core_price: float | None, memory_price: float | None) -> "AdvicePolicy":
    from pydantic import ValidationError

    from elbowroom.api.advice import AdvicePolicy

    prices = {"coreHour": core_price or 0, "gibHour": memory_price or 0}
    stated = {"maxLossPercent": max_loss.strip().removesuffix("%"), "prices": prices if any(prices.values()) else None}
    try:
        return AdvicePolicy.model_validate(stated)
    except ValidationError as error:
        options = {"maxLossPercent": "--max-loss", "coreHour": "--core-price", "gibHour": "--memory-price"}
        mistake = error.errors()[0]
        raise InputError(f"{options[str(mistake['loc'][-1])]}: {mistake['msg']}") from None


async def _from_cluster(session: "Session", earliest: float) -> "ClusterHistory":
    from elbowroom.api import names
    from elbowroom.kube.usage_records import list_usage_records

    await session.require(names.SPARK_DIAGNOSIS)
    return (await list_usage_records(session.cluster, session.namespace)).workload(since=earliest)


def _from_logs(locations: list[str], earliest: float, namespace: str | None, workers: int) -> "ClusterHistory":
    from elbowroom.api.tuning import Objective
    from elbowroom.cli.backfilling.choices import share_of
    from elbowroom.cli.backfilling.digests import digests_of
    from elbowroom.cli.cluster.session import namespace_name
    from elbowroom.spark.eventlog.discovery import list_logs
    from elbowroom.tuning.cluster.from_logs import history_from_digests

    only = namespace_name(namespace) if namespace else None
    entries = share_of((entry for location in locations for entry in list_logs(location)), earliest, 0, 1)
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
