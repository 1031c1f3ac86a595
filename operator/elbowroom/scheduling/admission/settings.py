"""Spark settings that we add to an application. Any change to a spec runs the job again, so they are kept for good."""

from collections.abc import Mapping
from typing import Any

from elbowroom.api import names
from elbowroom.api.conf.properties import DECOMMISSIONING
from elbowroom.api.policy import Mode, PolicySpec
from elbowroom.scheduling.patches import value_at

SETTINGS = ("spec", "sparkConf")


def settings_to_add(resource: Mapping[str, Any], policy: PolicySpec) -> dict[str, str]:
    """For a new application. One that says anything about decommissioning is left as it is."""
    is_unset = (value_at(resource, SETTINGS) or {}).keys().isdisjoint(DECOMMISSIONING)
    is_wanted = policy.mode is Mode.ENFORCE and policy.moves.decommission
    return dict.fromkeys(DECOMMISSIONING, "true") if is_wanted and is_unset else {}


def settings_to_keep(old: Mapping[str, Any], new: Mapping[str, Any]) -> dict[str, str]:
    """Those that we added and an update would drop."""
    before, after = (value_at(one, SETTINGS) or {} for one in (old, new))
    added = (value_at(old, ("metadata", "annotations", names.ADDED_SETTINGS)) or "").split()
    return {name: before[name] for name in added if name in before and name not in after}
