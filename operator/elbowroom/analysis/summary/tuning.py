"""The settings that most often change a job's runtime. None of them holds a secret."""

from elbowroom.spark.run import Run
from elbowroom.text import printable

SPARK_VERSION = "Spark version"
_LONGEST_VALUE = 48
_SETTINGS = (
    "spark.default.parallelism",
    "spark.driver.memory",
    "spark.dynamicAllocation.enabled",
    "spark.dynamicAllocation.maxExecutors",
    "spark.executor.cores",
    "spark.executor.instances",
    "spark.executor.memory",
    "spark.executor.memoryOverhead",
    "spark.kubernetes.executor.limit.cores",
    "spark.kubernetes.executor.request.cores",
    "spark.memory.fraction",
    "spark.serializer",
    "spark.speculation",
    "spark.sql.adaptive.enabled",
    "spark.sql.adaptive.skewJoin.enabled",
    "spark.sql.autoBroadcastJoinThreshold",
    "spark.sql.files.maxPartitionBytes",
    "spark.sql.shuffle.partitions",
    "spark.task.cpus",
)


def tuning_of(run: Run) -> dict[str, str]:
    stated = {name: run.settings[name] for name in _SETTINGS if name in run.settings}
    stated[SPARK_VERSION] = run.spark_version or "unknown"
    # Spelled in ASCII, so that the limit on characters is one on bytes.
    return {
        name: printable(value.strip().encode("ascii", "backslashreplace").decode(), _LONGEST_VALUE)
        for name, value in stated.items()
    }
