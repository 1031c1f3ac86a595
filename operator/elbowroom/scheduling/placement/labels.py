"""The labels by which the scheduler tells short nodes from calm ones."""

import hashlib
from collections.abc import Collection

from elbowroom.api import names
from elbowroom.api.core import Node
from elbowroom.api.node_load import Bottleneck
from elbowroom.scheduling.placement.fit import is_in_elastic_pool


def label_changes(
    node: Node, short_of: Collection[Bottleneck], spreads: Collection[str], *, draws_lots: bool = False
) -> dict[str, str | None]:
    """None removes a label. `spreads` has each steering policy's `placement.spread`."""
    # Values of each node's own stop the cluster autoscaler from balancing its groups.
    is_spread_over = "Always" in spreads or ("FixedPools" in spreads and not is_in_elastic_pool(node))
    own_value = hashlib.sha256(node.metadata.name.encode()).hexdigest()[:12]
    wanted = {names.LOT: own_value if draws_lots else None}
    for one in Bottleneck:
        wanted[one.pressure_label] = "true" if one in short_of else None
        wanted[one.room_label] = own_value if is_spread_over and one not in short_of else None
    return {label: value for label, value in wanted.items() if node.metadata.labels.get(label) != value}
