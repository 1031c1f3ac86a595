"""Real jobs that each have one planted problem, and the edits with which a user would follow printed advice."""

import re
import textwrap
from dataclasses import dataclass, field, replace

from elbowroom.analysis.finding import Reason

_SHUFFLE_JOINS = {"spark.sql.autoBroadcastJoinThreshold": "-1"}
_NOT_ADAPTIVE = {"spark.sql.adaptive.enabled": "false"}
_SETTING = re.compile(r"(spark\.[\w.]+)=([\w.]*\w)")
_RAISED = re.compile(r"Raise (spark\.[\w.]+) from \S+ to (\w+)")
_REMOVED = re.compile(r"Remove (spark\..*) from ")


@dataclass(frozen=True)
class Edit:
    """Replaces `old` with `new` in the job, if the advice matches `advice`. `new` may refer to that match's groups."""

    advice: str
    old: str
    new: str


@dataclass(frozen=True)
class Case:
    reason: Reason
    job: str  # It sets `result`, which following the advice must not change.
    settings: dict[str, str] = field(default_factory=dict)
    preparation: str = ""  # It writes the job's input, and is not timed.
    edits: tuple[Edit, ...] = ()


def follow(case: Case, advice: str) -> Case | None:
    """Applies the first alternative of the advice that names a setting or that the case has edits for."""
    for alternative in re.split(r"(?<=\.) Or ", advice):
        changed = case
        for edit in case.edits:
            if match := re.search(edit.advice, alternative):
                job, preparation = (
                    text.replace(edit.old, match.expand(edit.new)) for text in (changed.job, changed.preparation)
                )
                changed = replace(changed, job=job, preparation=preparation)
        removed = "".join(_REMOVED.findall(alternative))
        settings = {name: value for name, value in case.settings.items() if name not in removed}
        changed = replace(
            changed, settings=settings | dict(_SETTING.findall(alternative) + _RAISED.findall(alternative))
        )
        if changed != case:
            return changed
    return None


def script_of(code: str) -> str:
    imports = "from pyspark.sql import SparkSession, functions as sf\n"
    start = f"{imports}spark = SparkSession.builder.getOrCreate()\nresult = None\n"
    return f"{start}{textwrap.dedent(code)}\nprint(result, file=open('result', 'w'), flush=True)\nspark.stop()\n"


CASES = {
    "skewed-join": Case(
        Reason.DATA_SKEW,
        """
        clicks = spark.range(0, 9_000_000, 1, 6).selectExpr("if(id % 20 < 19, 0, id % 50000) as page", "id")
        pages = spark.range(0, 50_000, 1, 2).selectExpr("id as page", "hex(id) as title")
        result = clicks.join(pages, "page").selectExpr("min(md5(sha1(sha2(concat(title, id), 384))))").collect()
        """,
        _SHUFFLE_JOINS | _NOT_ADAPTIVE | {"spark.sql.shuffle.partitions": "12"},
    ),
    "thousands-of-shuffle-partitions": Case(
        Reason.TINY_TASKS,
        """
        visits = spark.range(0, 2_000_000, 1, 2).selectExpr("id % 30000 as user")
        result = visits.groupBy("user").count().agg(sf.max("count")).collect()
        """,
        _NOT_ADAPTIVE | {"spark.sql.shuffle.partitions": "2500"},
    ),
    "repartition-to-one": Case(
        Reason.IDLE_CORES,
        """
        rows = spark.range(0, 6_000_000, 1, 4).selectExpr("id", "hex(xxhash64(id)) as code", "id % 977 as shop")
        rows.repartition(1).write.mode("overwrite").option("compression", "gzip").csv("export")
        """,
        edits=(Edit(r"Change repartition\(1\) to (repartition\(\d+\))", "repartition(1)", r"\1"),),
    ),
    "coalesce-to-one": Case(
        Reason.IDLE_CORES,
        """
        rows = spark.range(0, 400_000, 1, 8).selectExpr("concat(id, '-', repeat('ab', 30)) as text").coalesce(1)
        result = rows.selectExpr("sum(levenshtein(text, reverse(text)))").collect()
        """,
        edits=(Edit(r"Change coalesce\(1\) to (repartition\(\d+\))", "coalesce(1)", r"\1"),),
    ),
    "one-gzip-file": Case(
        Reason.IDLE_CORES,
        """
        lines = spark.read.text("lines")
        result = lines.selectExpr("sum(levenshtein(value, reverse(value)))").collect()
        """,
        preparation="""
        rows = spark.range(0, 250_000, 1, 1).selectExpr("concat(id, '-', repeat('abc', 28))")
        rows.write.mode("overwrite").option("compression", "gzip").text("lines")
        """,
        edits=(
            Edit(r"Call (repartition\(\d+\)) straight after reading", '.read.text("lines")', r'.read.text("lines").\1'),
        ),
    ),
    "gigabyte-splits": Case(
        Reason.LARGE_PARTITIONS,
        """
        result = spark.read.text("in").selectExpr("min(sha2(value, 384))", "max(md5(value))").collect()
        """,
        {"spark.sql.files.maxPartitionBytes": "1200m", "spark.sql.files.minPartitionNum": "1"},
        preparation="""
        import os
        os.mkdir("in")
        with open("in/0", "w") as file:
            file.writelines(f"{line:01999}\\n" for line in range(580_000))
        for part in (1, 2):
            os.link("in/0", f"in/{part}")
        """,
    ),
    "small-heap-aggregation": Case(
        Reason.SPILL,
        """
        rows = spark.range(0, 9_000_000, 1, 8).selectExpr("xxhash64(id) as key", "repeat(hex(id), 12) as text")
        result = rows.groupBy("key").agg(sf.max("text").alias("text")).agg(sf.max("text")).collect()
        """,
        _NOT_ADAPTIVE | {"spark.driver.memory": "600m", "spark.sql.shuffle.partitions": "2"},
    ),
    "crowded-heap": Case(
        Reason.GC_PRESSURE,
        """
        spaces = spark._jvm.java.util.regex.Pattern.compile(" ")
        lookup = [spaces.split("entry " * 100_000) for _ in range(80)]
        rows = spark.range(0, 1_000_000, 1, 8).selectExpr("split(repeat(concat(id, ' '), 15), ' ') as words")
        result = rows.selectExpr("sum(size(array_sort(transform(words, word -> reverse(word)))))").collect()
        """,
        {"spark.driver.memory": "680m", "spark.driver.extraJavaOptions": "-XX:+UseParallelGC"},
    ),
    "reading-small-files": Case(
        Reason.SMALL_FILES,
        """
        result = spark.read.orc("events").groupBy("kind").count().agg(sf.max("count")).collect()
        """,
        preparation="""
        import glob, os, shutil
        spark.range(0, 300, 1, 1).selectExpr("id % 40 as kind", "id").write.mode("overwrite").orc("one")
        shutil.rmtree("events", ignore_errors=True)
        os.mkdir("events")
        for number in range(5000):
            os.link(glob.glob("one/*.orc")[0], f"events/{number}.orc")
        # As they arrive.
        """,
        edits=(
            Edit(
                r"rewrite them once with (repartition\(\d+\))",
                "# As they arrive.",
                r'spark.read.orc("events").\1.write.orc("few"); shutil.rmtree("events"); os.rename("few", "events")',
            ),
        ),
    ),
    "writing-small-files": Case(
        Reason.SMALL_FILES,
        """
        rows = spark.range(0, 600_000, 1, 10).selectExpr("id", "id % 150 as day")
        rows.write.mode("overwrite").partitionBy("day").orc("by_day")
        """,
        edits=(Edit("Call repartition on the partitionBy columns", "rows.write", 'rows.repartition("day").write'),),
    ),
    "broadcasts-turned-off": Case(
        Reason.MISSED_BROADCAST,
        """
        trips = spark.range(0, 16_000_000, 1, 6).selectExpr("id % 5000 as zone", "id as meters", "hash(id) as fare")
        zones = spark.range(5000).selectExpr("id as zone", "id % 5 as borough")
        result = trips.join(zones, "zone").agg(sf.sum("fare"), sf.max("meters"), sf.max("borough")).collect()
        """,
        _SHUFFLE_JOINS | {"spark.driver.memory": "3g"},
        edits=(Edit(r"Wrap the small side in broadcast\(\)", "join(zones,", "join(sf.broadcast(zones),"),),
    ),
    "broadcasting-the-large-side": Case(
        Reason.LARGE_BROADCAST,
        """
        devices = spark.range(10_000_000).selectExpr("id as device", "hex(id) as serial")
        alerts = spark.range(50_000).selectExpr("id * 11 as device")
        result = alerts.join(sf.broadcast(devices), "device").agg(sf.max("serial")).collect()
        """,
        {"spark.driver.memory": "4g"},
        edits=(
            Edit("hint on the other side", "alerts.join(sf.broadcast(devices)", "sf.broadcast(alerts).join(devices"),
        ),
    ),
    "table-without-statistics": Case(
        Reason.MISSING_STATISTICS,
        """
        zones = spark.range(0, 8000, 1, 1).selectExpr("id as zone", "id % 3 as tier")
        zones.write.partitionBy("tier").saveAsTable("zones")
        # Loaded.
        trips = spark.range(0, 40_000_000, 1, 6).selectExpr("id % 8000 as zone", "hash(id) as fare")
        result = trips.join(spark.table("zones"), "zone").agg(sf.sum("fare"), sf.max("tier")).collect()
        """,
        edits=(Edit("Run (ANALYZE TABLE .* STATISTICS)", "# Loaded.", r'spark.sql("\1")'),),
    ),
    "range-join": Case(
        Reason.CROSS_JOIN,
        """
        pings = spark.range(0, 250_000, 1, 4).selectExpr("id as moment")
        shifts = spark.range(0, 25_000, 1, 2).selectExpr("id * 10 as start")
        result = pings.join(shifts, sf.expr("moment >= start and moment < start + 10")).count()
        """,
        edits=(Edit("join on a bucket", "moment >= start", "moment div 10 = start div 10 and moment >= start"),),
    ),
    "joins-in-the-wrong-order": Case(
        Reason.EXPLODING_JOIN,
        """
        sales = spark.range(0, 2_000_000, 1, 4).selectExpr("id % 2000 as item", "id % 365 as day", "id")
        stock = spark.range(0, 800_000, 1, 2).selectExpr("id % 2000 as item", "id div 2000 as week", "id as units")
        days = spark.range(365).selectExpr("id as day", "id div 7 as week")
        joined = sales.join(stock, "item").join(days, ["day", "week"])
        result = joined.agg(sf.sum("units"), sf.max("id")).collect()
        """,
        edits=(
            Edit(
                "first join the tables that supply its columns",
                'join(stock, "item").join(days, ["day", "week"])',
                'join(days, "day").join(stock, ["item", "week"])',
            ),
        ),
    ),
    "rereading-json": Case(
        Reason.REPEATED_SCAN,
        """
        orders = spark.read.json("orders").select("shop", "cost", "day")
        result = [max(orders.groupBy(key).agg(sf.sum("cost")).collect()) for key in ("shop", "day")]
        result += [orders.agg(sf.sum("cost")).collect(), orders.agg(sf.max("shop"), sf.max("day")).collect()]
        """,
        preparation="""
        columns = "id", "id % 500 as shop", "id % 97 as cost", "id % 365 as day", "hex(id) as code", "id / 7 as weight"
        spark.range(0, 4_000_000, 1, 2).selectExpr(*columns).write.mode("overwrite").json("orders")
        """,
        edits=(
            Edit("Give the reader a schema", "read.json", 'read.schema("shop long, cost long, day long").json'),
            Edit(r"Call persist\(\)", '"cost", "day")', '"cost", "day").persist()'),
        ),
    ),
    "hive-insert": Case(
        Reason.SLOW_COMMIT,
        """
        rows = spark.range(0, 500_000, 1, 2).selectExpr("id", "id % 90 as day").repartition("day")
        rows.write.mode("overwrite").insertInto("daily")
        """,
        {"spark.sql.catalogImplementation": "hive", "spark.hadoop.hive.exec.dynamic.partition.mode": "nonstrict"},
        preparation="""
        spark.sql("DROP TABLE IF EXISTS daily")
        spark.sql("CREATE TABLE daily (id long, day long) USING hive PARTITIONED BY (day)")
        """,
        edits=(Edit(r"data source table \((USING parquet)\)", "USING hive", r"\1"),),
    ),
    "one-fetch-at-a-time": Case(
        Reason.SHUFFLE_FETCH_WAIT,
        """
        rows = spark.range(0, 3_000_000, 1, 200).selectExpr("id % 1000003 as key")
        result = rows.repartition(300, "key").agg(sf.sum(sf.hash("key"))).collect()
        """,
        _NOT_ADAPTIVE
        | {
            "spark.master": "local-cluster[2,1,1024]",
            "spark.shuffle.readHostLocalDisk": "false",
            "spark.reducer.maxReqsInFlight": "1",
            "spark.reducer.maxBlocksInFlightPerAddress": "1",
        },
    ),
    "late-stop": Case(
        Reason.IDLE_CORES,
        """
        import time
        result = spark.range(0, 50_000_000, 1, 4).selectExpr("sum(hash(id))").collect()
        time.sleep(15)
        """,
        edits=(Edit(r"Call (spark\.stop\(\)) straight after the last action", "time.sleep", r"\1; time.sleep"),),
    ),
}
