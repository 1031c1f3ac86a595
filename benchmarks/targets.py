"""Reports which of a benchmark's targets were met."""

from collections.abc import Mapping


def format_targets(targets: Mapping[str, bool]) -> str:
    return "; ".join(f"{name}, {'met' if is_met else 'MISSED'}" for name, is_met in targets.items())
