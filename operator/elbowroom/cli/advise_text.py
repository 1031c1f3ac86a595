"""Writes the advice out for people."""

import textwrap

import yaml

from elbowroom.api.advice import ClusterAdvice, DefaultsAdvice, DefaultsEffect, JobWaste, NamespaceUsage, ResourceShare
from elbowroom.cli.output import paragraph, print_section
from elbowroom.text import printable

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
