"""The recorded workloads. Each takes a `Job`, and runs for a few seconds on two cores at `scale` 1."""

import importlib
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

PARTS = 64  # Files in each of the two large TPC-H tables.
# The table and the number of its files that each such workload reads again and again. They take 100 to 270 MB.
REREAD = {
    **dict.fromkeys(("reread", "reread_search", "reread_checksum"), ("lineitem", 16)),
    **dict.fromkeys(("reread_digest", "reread_encode"), ("lineitem", 36)),
    "reread_join": ("orders", 48),
}
WARM = "file:///spark-events/tables"  # Always in the machine's page cache.
DISK = "file:///node-disk/tables"
STORE = "webhdfs://10.200.0.1:9870/tables"
SERVICE = "http://10.200.0.1:9870/service"


@dataclass(frozen=True)
class Job:
    spark: Any
    scale: float
    twist: str = ""  # "skew" and "spill" change the workloads that shuffle.

    def times(self, count: float) -> int:
        return max(2, round(count * self.scale))

    def paths(self, name: str, files: float, place: str, different: int) -> list[str]:
        return [f"{place}/{name}/{name}.{part % different + 1}.parquet" for part in range(self.times(files))]

    def whole_files(self, workload: str, files: float) -> Any:
        table, different = REREAD[workload]
        return self.spark.read.format("binaryFile").load(self.paths(table, files, DISK, different))

    def numbers(self, tasks: float, rows_per_task: int) -> Any:
        return self.spark.range(0, self.times(tasks) * rows_per_task, 1, self.times(tasks))

    def table(self, name: str, files: float, place: str = WARM, different: int = PARTS) -> Any:
        rows = self.spark.read.parquet(*self.paths(name, files, place, different))
        if self.twist == "skew" and name == "lineitem":
            hot = {key: sql(f"if(l_linenumber < 3, 1, {key})") for key in ("l_orderkey", "l_suppkey", "l_partkey")}
            return rows.withColumns(hot)
        return rows

    def shuffle_into(self, partitions: float) -> None:
        self.spark.conf.set("spark.sql.shuffle.partitions", self.times(1.5 if self.twist == "spill" else partitions))


WORKLOADS: dict[str, Callable[[Job], object]] = {}


def workload(function: Callable[[Job], object]) -> Callable[[Job], object]:
    WORKLOADS[function.__name__] = function
    return function


def sql(text: str) -> Any:
    return importlib.import_module("pyspark.sql.functions").expr(text)  # Only the image has it.


def discard(rows: Any) -> None:
    rows.write.format("noop").mode("overwrite").save()


@workload
def pricing(job: Job) -> None:
    """An aggregation after TPC-H's first query."""
    totals = "sum(l_extendedprice * (1 - l_discount) * (1 + l_tax))", "avg(l_quantity)", "avg(l_discount)"
    job.shuffle_into(1)
    job.table("lineitem", 24).groupBy("l_returnflag", "l_linestatus").agg(*map(sql, totals)).collect()


@workload
def cold_scan(job: Job) -> None:
    """Reads every column from the node's disk."""
    job.table("lineitem", 16, DISK).select(sql("max(xxhash64(*))")).collect()


@workload
def cold_search(job: Job) -> None:
    found = "regexp_count(l_comment, '[aeiou]{2}')"
    job.shuffle_into(1)
    job.table("lineitem", 16, DISK).groupBy("l_shipmode").agg(sql(f"sum({found} * l_orderkey)")).collect()


@workload
def cold_export(job: Job) -> None:
    discard(job.table("lineitem", 8, DISK).select(sql("concat_ws(',', l_comment, l_shipmode, xxhash64(*))")))


@workload
def reread(job: Job) -> None:
    """Reads the same few files from the node's disk again and again, so it leans on the page cache."""
    job.table("lineitem", 20, DISK, REREAD["reread"][1]).select(sql("max(hash(*))")).collect()


@workload
def reread_search(job: Job) -> None:
    wanted = "l_comment LIKE '%ironic%' AND l_extendedprice > l_partkey AND l_shipdate < l_commitdate"
    job.table("lineitem", 32, DISK, REREAD["reread_search"][1]).select(
        sql(f"sum(if({wanted}, l_suppkey, 0))")
    ).collect()


@workload
def reread_join(job: Job) -> None:
    """A broadcast join, also on files that the page cache holds."""
    clerks = job.spark.range(100_000).selectExpr("id * 3 AS o_custkey", "id % 25 AS nation").hint("broadcast")
    job.shuffle_into(1)
    orders = job.table("orders", 48, DISK, REREAD["reread_join"][1]).join(clerks, "o_custkey")
    orders.groupBy("nation").agg(sql("max(o_comment)"), sql("sum(o_totalprice)")).collect()


@workload
def store_scan(job: Job) -> None:
    """Reads from an object store."""
    job.table("orders", 20, STORE).select(sql("max(sha2(repeat(o_comment, 8), 512)) || max(hash(*))")).collect()


@workload
def store_json(job: Job) -> None:
    job.table("orders", 16, STORE).select(sql("max(length(to_json(struct(*))))")).collect()


@workload
def merge_join(job: Job) -> None:
    job.shuffle_into(12)
    joined = job.table("lineitem", 8).join(job.table("orders", 8).hint("merge"), sql("l_orderkey = o_orderkey"))
    discard(joined.select("l_comment", "l_extendedprice", "o_comment", "o_orderdate"))


@workload
def window(job: Job) -> None:
    job.shuffle_into(12)
    ranked = "rank() OVER (PARTITION BY l_suppkey ORDER BY l_extendedprice DESC)"
    discard(job.table("lineitem", 8).selectExpr("l_orderkey", "l_comment", ranked))


@workload
def sort(job: Job) -> None:
    job.shuffle_into(12)
    discard(job.table("lineitem", 6).orderBy("l_partkey"))


@workload
def rollup(job: Job) -> None:
    """An aggregation with many groups."""
    job.shuffle_into(12)
    groups = job.table("lineitem", 8).groupBy("l_partkey", "l_shipmode").agg(sql("sum(l_quantity)"), sql("count(1)"))
    discard(groups)


@workload
def hashing(job: Job) -> None:
    """Computes, and reads nothing."""
    job.numbers(24, 25_000).select(sql("max(sha2(repeat(md5(string(id)), 100), 512))")).collect()


@workload
def kmeans(job: Job) -> None:
    columns = ["l_quantity", "l_extendedprice", "l_discount", "l_tax"]
    assembler = importlib.import_module("pyspark.ml.feature").VectorAssembler(inputCols=columns, outputCol="features")
    points = assembler.transform(job.table("lineitem", 4)).select("features")
    job.shuffle_into(1)
    importlib.import_module("pyspark.ml.clustering").KMeans(k=30, maxIter=2, initMode="random", seed=1).fit(points)


@workload
def pagerank(job: Job) -> None:
    context = job.spark.sparkContext
    generators = context._jvm.org.apache.spark.graphx.util.GraphGenerators
    graph = generators.logNormalGraph(context._jsc.sc(), job.times(8) * 1500, job.times(8), 4.0, 1.0, 1)
    graph.ops().staticPageRank(2, 0.15).vertices().count()


@workload
def rdd_distinct(job: Job) -> None:
    """RDD code that stays in the JVM."""
    comments = job.table("orders", 16).select("o_comment")._jdf.toJSON().toJavaRDD()
    comments.distinct(job.times(12)).count()


@workload
def python_udf(job: Job) -> None:
    job.spark.udf.register("vowels", lambda text: sum(map(text.count, "aeiou")), "int")
    job.table("orders", 20).select(sql("sum(vowels(o_comment))")).collect()


@workload
def python_words(job: Job) -> None:
    words = job.table("orders", 12).select("o_comment").rdd.flatMap(lambda row: row[0].split())
    words.map(lambda word: (word, 1)).reduceByKey(lambda left, right: left + right, 2).count()


@workload
def reread_checksum(job: Job) -> None:
    job.whole_files("reread_checksum", 80).select(sql("max(sha2(content, 512))")).collect()


@workload
def reread_digest(job: Job) -> None:
    """Computes so little for each byte that the disk cannot replace the page cache."""
    job.whole_files("reread_digest", 80).select(sql("max(md5(content))")).collect()


@workload
def jvm_service(job: Job) -> None:
    """Waits for each row, as a JVM client of a service does."""
    discard(job.numbers(12, 20).select(sql("reflect('java.lang.Thread', 'sleep', 20 + id % 2)")))


@workload
def many_groups(job: Job) -> None:
    """A hash aggregation whose table takes about 20 MB, so it depends on the last-level cache."""
    job.shuffle_into(1)
    groups = job.numbers(10, 3_000_000).groupBy(sql("pmod(xxhash64(id), 300000)")).count()
    groups.select(sql("max(count)")).collect()


# The rest are held out: no detector is trained on them.


@workload
def shipping(job: Job) -> None:
    """A join and an aggregation after TPC-H's twelfth query."""
    job.shuffle_into(8)
    joined = job.table("lineitem", 8).join(job.table("orders", 4).hint("shuffle_hash"), sql("l_orderkey = o_orderkey"))
    joined.groupBy("l_shipmode", "o_orderpriority").agg(sql("max(l_comment)"), sql("sum(o_totalprice)")).collect()


@workload
def java_library(job: Job) -> None:
    discard(job.numbers(20, 400_000).select(sql("reflect('lab.Pseudonyms', 'of', id)")))


@workload
def percentiles(job: Job) -> None:
    job.shuffle_into(1)
    prices = job.table("lineitem", 24).groupBy("l_shipmode")
    prices.agg(sql("percentile_approx(double(l_extendedprice), 0.9, 1000)")).collect()


@workload
def python_titles(job: Job) -> None:
    job.spark.udf.register("longest", lambda text: max(map(len, text.title().split())), "int")
    job.table("orders", 20).select(sql("sum(longest(o_comment))")).collect()


@workload
def python_service(job: Job) -> None:
    """Calls a service for each row."""
    url = SERVICE
    job.spark.udf.register("ask", lambda _: importlib.import_module("urllib.request").urlopen(url).status, "int")
    job.numbers(12, 16).select(sql("sum(ask(id))")).collect()


@workload
def cold_totals(job: Job) -> None:
    job.table("lineitem", 16, DISK).select(sql("max(md5(l_comment))"), sql("sum(l_extendedprice)")).collect()


@workload
def store_clerks(job: Job) -> None:
    job.table("orders", 20, STORE).select(sql("max(md5(concat(o_clerk, reverse(o_comment), o_totalprice)))")).collect()


@workload
def reread_encode(job: Job) -> None:
    job.whole_files("reread_encode", 60).select(sql("max(sha1(content))"), sql("max(sha2(content, 384))")).collect()


@workload
def lookups(job: Job) -> None:
    """A broadcast join whose table takes about 20 MB."""
    keys = job.spark.range(0, 500_000, 1, 1).selectExpr("id * 1000003 AS key", "id % 7 AS value").hint("broadcast")
    probes = job.numbers(20, 2_000_000).selectExpr("pmod(xxhash64(id), 500000) * 1000003 AS key")
    probes.join(keys, "key").select(sql("sum(value)")).collect()


@workload
def dictionary(job: Job) -> None:
    discard(job.numbers(20, 25_000).select(sql("reflect('lab.Dictionary', 'find', id)")))


@workload
def restart(job: Job) -> None:
    """Not a workload: it replaces every executor, so that the next run meets cold JVMs."""
    context, wanted = job.spark.sparkContext._jsc.sc(), int(job.spark.conf.get("spark.executor.instances"))

    def executors(other_than: set[str]) -> set[str]:
        while len(found := set(context.getExecutorIds().mkString(" ").split()) - other_than) < wanted:
            time.sleep(0.2)
        return found

    old = executors(set())
    for executor in old:
        context.killAndReplaceExecutor(executor)
    executors(old)
