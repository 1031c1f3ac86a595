"""Kubernetes' rules for label requirements, shared by label selectors and node affinity."""

from collections.abc import Mapping, Sequence


def satisfies(labels: Mapping[str, str], key: str, operator: str, values: Sequence[str]) -> bool:
    value = labels.get(key)
    match operator:
        case "In":
            return value in values
        case "NotIn":
            return value not in values
        case "Exists":
            return value is not None
        case "DoesNotExist":
            return value is None
        case "Gt" | "Lt" if value is not None and len(values) == 1:
            try:
                difference = int(value) - int(values[0])
            except ValueError:
                return False
            return difference > 0 if operator == "Gt" else difference < 0
    return False
