"""Up to what size a query's planner broadcasts."""

from elbowroom.errors import InputError
from elbowroom.spark.run import Query, Run
from elbowroom.units import MIB, parse_size

THRESHOLD = "spark.sql.autoBroadcastJoinThreshold"
USUAL_THRESHOLD = 10 * MIB


def threshold_of(run: Run, query: Query) -> float:
    """0 where broadcasts are off."""
    text = query.settings.get(THRESHOLD, run.settings.get(THRESHOLD, "")).strip()
    try:
        return 0 if text.startswith("-") else parse_size(text)
    except InputError:
        return USUAL_THRESHOLD
