"""The rule for a write whose query went on long after its last task, while the driver committed the files."""

from collections.abc import Iterator

from elbowroom.analysis.advice import format_bytes, format_seconds
from elbowroom.analysis.finding import Reason
from elbowroom.analysis.rules.context import Interval, PlanMatch, RuleContext
from elbowroom.analysis.rules.plans.tree import dataset_name
from elbowroom.analysis.spark_conf import is_streaming
from elbowroom.analysis.tasks import TaskTable
from elbowroom.spark.run import PlanNode, Query, Run

_USUAL_SECONDS = 1
_MIN_SECONDS = 3
_COMMITTER = "spark.hadoop.fs.s3a.committer.name"
_MAGIC_COMMITTER = {
    _COMMITTER: "magic",
    "spark.sql.sources.commitProtocolClass": "org.apache.spark.internal.io.cloud.PathOutputCommitProtocol",
    "spark.sql.parquet.output.committer.class": "org.apache.spark.internal.io.cloud.BindingParquetOutputCommitter",
}


def slow_commits(context: RuleContext) -> Iterator[PlanMatch]:
    for query, (began, ended) in () if is_streaming(context.run) else commits(context.table):
        write = query.write
        assert write
        size = f" ({format_bytes(write.file_bytes)})" if write.file_bytes else ""
        files = f"{write.files:,} file{'s' * (write.files > 1)}{size}" if write.files else "its write"
        where = f" to {name}" if (name := dataset_name(write)) else ""
        yield PlanMatch(
            reason=Reason.SLOW_COMMIT,
            operation="write",
            stages=list(query.stages[-1:]),
            savings=[],
            driver_work=[(began + _USUAL_SECONDS, ended)],
            evidence=f"After the last task of query {query.id}, the driver worked alone for "
            f"{format_seconds(ended - began)} to commit {files}{where}",
            advice=_advice(context.run, write),
            subject=name,
        )


def commits(table: TaskTable) -> Iterator[tuple[Query, Interval]]:
    """Yields each write that took long from its last task to its end."""
    for query in table.run.queries:
        if not (query.ended and query.write) or query.error or not len(rows := table.rows_of(query.stages)):
            continue
        if query.ended - (began := float(table.finished[rows].max())) >= _MIN_SECONDS:
            yield query, (began, query.ended)


def _advice(run: Run, write: PlanNode) -> str:
    if "Hive" in write.name:
        return (
            "A Hive insert moves each file and registers each partition from the driver, and an object store moves by "
            "copying. Make it an Iceberg or Delta table, or a data source table (USING parquet) with a cloud committer."
        )
    if not (write.path or write.files):
        return "Check how fast the table's catalog or the database answers the driver."
    is_dynamic = run.settings.get("spark.sql.sources.partitionOverwriteMode", "").strip().lower() == "dynamic"
    if not write.path.startswith(("s3", "gs:", "abfs", "wasb")) or run.settings.get(_COMMITTER, "file") != "file":
        return "Write fewer files and partitions, and check how fast the file system and the catalog answer the driver."
    if write.path.startswith("s3a:") and not is_dynamic:
        listed = ", ".join(f"{name}={value}" for name, value in _MAGIC_COMMITTER.items())
        return f"Unless it overwrites partitions dynamically, add the spark-hadoop-cloud jar and set {listed}."
    return (
        "The driver renames each file in the object store. Write fewer files and partitions, or write an Iceberg or "
        "Delta table, which needs no renames."
    )
