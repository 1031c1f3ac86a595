"""The longest stages, each with the query that ran it."""

from msgspec import Struct

from elbowroom.analysis.breakdown.time import RunBreakdown, StageBreakdown
from elbowroom.analysis.tasks import TaskTable
from elbowroom.spark.run import Query, Run

MOST_ROWS = 100
_MOST_QUERIES = 2


class StageRow(Struct, frozen=True, kw_only=True):
    stage: StageBreakdown
    failure: str | None
    query: str | None  # Its description, where that says more than the stage's name.
    shares: dict[str, float]  # Percentages of the longest stage's time, by resource or "unexplained".
    length: float  # Likewise.


def stage_rows(work: TaskTable, account: RunBreakdown) -> list[StageRow]:
    """Longest first."""
    descriptions: dict[int | None, str] = {query.id: query.description for query in work.run.queries}
    longest = sorted(zip(account.stages, work.stages, strict=True), key=lambda pair: -pair[0].seconds)[:MOST_ROWS]
    scale = 100 / max(longest[0][0].seconds, 1e-3)
    rows = []
    for stage, record in longest:
        spent = {str(key): value for key, value in stage.ideal_seconds.items()}
        spent["unexplained"] = stage.unexplained_seconds
        # Tasks overlap a little on a core, so their time spread evenly can exceed the stage's.
        fit = scale * min(stage.seconds / max(sum(spent.values()), 1e-3), 1)
        query = descriptions.get(record.query)
        row = StageRow(
            stage=stage,
            failure=record.failure,
            query=query if query != stage.name else None,
            shares={key: value * fit for key, value in spent.items()},
            length=stage.seconds * scale,
        )
        rows.append(row)
    return rows


def queries_of(run: Run, stages: list[int]) -> list[Query]:
    """The first few that ran any of these stages."""
    named = set(stages)
    return [query for query in run.queries if query.description and not named.isdisjoint(query.stages)][:_MOST_QUERIES]
