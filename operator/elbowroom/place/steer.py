"""The patch that steers an executor pod away from nodes that are short of CPU."""

from collections.abc import Mapping
from typing import Any

from elbowroom.api import names

Patch = list[dict[str, Any]]

_PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
# One term on a label, not one for each node: the scheduler then judges nodes as they are when it places the pod. It is
# only preferred, so no pod is left Pending by it.
AVOID_PRESSURE = {
    "weight": 100,
    "preference": {"matchExpressions": [{"key": names.CPU_PRESSURE, "operator": "DoesNotExist"}]},
}


def steering_patch(pod: Mapping[str, Any]) -> Patch:
    """Adds to the pod's own affinity and replaces none of it. Empty for a pod that is steered already."""
    path, present = "/spec", pod["spec"]
    steps = ["affinity", "nodeAffinity", _PREFERRED]
    while steps and present.get(steps[0]):
        path, present = f"{path}/{steps[0]}", present[steps.pop(0)]
    if not steps:
        return [] if AVOID_PRESSURE in present else [{"op": "add", "path": f"{path}/-", "value": AVOID_PRESSURE}]
    value: Any = [AVOID_PRESSURE]
    for step in reversed(steps[1:]):
        value = {step: value}
    return [{"op": "add", "path": f"{path}/{steps[0]}", "value": value}]
