"""Removes secrets and row values from the names in a run, which many commands and resources show.

Error messages stay as they are, because diagnosis reads them. They are quoted where they are shown.
"""

from msgspec.structs import replace

from elbowroom.api.conf.secrets import Secrets, secrets_of
from elbowroom.api.conf.settings import Settings
from elbowroom.spark.queries import PlanNode
from elbowroom.spark.quoting import quoted_label, quoted_location
from elbowroom.spark.records import Run

_MAX_NAME_LENGTH = 200


def secrets_of_run(run: Run | None, manifest: Settings | None = None) -> Secrets:
    """Collects the secrets of a run's event log and of its application's manifest."""
    logged = (run.settings, run.other_settings, {"sun.java.command": run.command}) if run else ()
    return secrets_of(manifest or {}, *logged)


def redact(run: Run, manifest: Settings | None = None) -> None:
    """Changes the run in place. It may be called again once the manifest's secrets are known."""
    secrets = secrets_of_run(run, manifest)
    run.name = secrets.masked(run.name)
    for stage in run.stages:
        stage.name = _shortened(quoted_label(stage.name, secrets))
        # Only an RDD that is named after its path is ever shown. The rest are compared between runs.
        stage.operators = tuple(secrets.without_values(name) if "/" in name else name for name in stage.operators)
    for query in run.queries:
        query.description = _shortened(quoted_label(query.description, secrets))
        query.plan = tuple(_redacted(node, secrets) if node.path or node.table else node for node in query.plan)


def _redacted(node: PlanNode, secrets: Secrets) -> PlanNode:
    path = _shortened(quoted_location(node.path, secrets)) if node.path else ""
    return replace(node, path=path, table=secrets.without_values(node.table))


def _shortened(text: str) -> str:
    return text if len(text) <= _MAX_NAME_LENGTH else f"{text[: _MAX_NAME_LENGTH - 3]}..."
