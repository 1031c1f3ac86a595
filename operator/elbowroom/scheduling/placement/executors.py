"""What a steered application's new executor pod is made to prefer."""

import hashlib
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from elbowroom.analysis.finding import CONTENDED_RESOURCE
from elbowroom.api import names
from elbowroom.api.applications.application import Application
from elbowroom.api.core import Node
from elbowroom.api.policy import PlacementPolicy
from elbowroom.scheduling.admission.appetite import Appetite
from elbowroom.scheduling.patches import Patch
from elbowroom.scheduling.placement.steer import drawing_patch, steering_patch


def executor_patch(
    pod: Mapping[str, Any],
    application: Application,
    appetite: Appetite,
    placement: PlacementPolicy,
    *,
    is_autoscaled: Callable[[], bool],
    with_room: Callable[[], Sequence[Node]],
) -> Patch:
    """The last two are about the nodes that the pod could use. They go through every node, so are asked seldom."""
    executor = pod["metadata"]["labels"].get(names.SPARK_EXECUTOR_ID, "")
    # Not the pod's name or a random source, since the API server may ask twice about one pod.
    ticket = int.from_bytes(hashlib.sha256(f"{application.uid}/{executor}".encode(errors="replace")).digest()[:8])
    if ticket % 100 < placement.random_percent and not _may_replace_a_slowed_one(application, executor):
        lots = sorted(filter(None, (node.metadata.labels.get(names.LOT) for node in with_room())))
        if lots:
            return drawing_patch(pod, lots[ticket // 100 % len(lots)])
    spreads = placement.spread == "Always" or (placement.spread == "FixedPools" and not is_autoscaled())
    return steering_patch(pod, appetite.needs, appetite.bottleneck if spreads else None)


def _may_replace_a_slowed_one(application: Application, executor: str) -> bool:
    """Chance must not send it back to the node that its predecessor was moved off."""
    sizing, said = application.sizing, application.annotations.get(names.DIAGNOSIS, "")
    if isinstance(sizing, str) or not re.fullmatch(r"[0-9]{1,9}", executor):
        return True
    is_extra = int(executor) > sizing.executors and not application.resilience.is_dynamic
    return is_extra or any(f"{reason}:" in said for reason in CONTENDED_RESOURCE)
