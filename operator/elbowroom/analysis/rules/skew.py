"""Tasks that held up their stage because they had far more data than the rest."""

from functools import reduce

import numpy as np

from elbowroom.analysis import advice as words
from elbowroom.analysis.arrays import Mask, Vector
from elbowroom.analysis.breakdown.by_stage import stage_median, stage_most, stage_sum
from elbowroom.analysis.breakdown.stragglers import STRAGGLER_RATIO
from elbowroom.analysis.finding import Reason
from elbowroom.analysis.rules.case import Case
from elbowroom.analysis.rules.match import RuleMatch, worst_stage
from elbowroom.analysis.rules.memory import spill_share
from elbowroom.analysis.rules.partition_advice import STABLE_SALT, split_hot_key
from elbowroom.analysis.rules.shapes import column
from elbowroom.analysis.rules.spark_conf import PartitionSource, has_operator, is_join, partition_source, sql_conf
from elbowroom.analysis.tasks import TimeComponent
from elbowroom.text import counted
from elbowroom.units import MIB

_MORE_DATA = 2.5  # Times the stage's median.
_LEAST_EXCESS_SECONDS = 2  # In the whole run.
_LEAST = {"bytes": 16 * 1024, "records": 1000}  # Beside empty partitions, a few rows would count as skew.
# One key's rows compress well, and PySpark counts a batch as a record, so either unit may hide it.
_MEASURES = {
    ("read", "bytes"): ("input_bytes", "shuffle_read_bytes"),
    ("read", "records"): ("input_records", "shuffle_read_records"),
    ("wrote", "bytes"): ("output_bytes", "shuffle_write_bytes"),
    ("wrote", "records"): ("output_records", "shuffle_write_records"),
}


def data_skew(case: Case, among: Mask) -> RuleMatch | None:
    work, shapes = case.work, case.shapes
    among = among & shapes.in_whole_stage
    sizes = {measure: column(work, *names) for measure, names in _MEASURES.items()}
    medians = {measure: stage_median(work, size, among) for measure, size in sizes.items()}
    ratios = {key: size / np.maximum(medians[key], _LEAST[key[1]] / _MORE_DATA) for key, size in sizes.items()}
    ratio = reduce(np.maximum, ratios.values())
    is_large = among & (ratio >= _MORE_DATA) & (stage_sum(work, among) > 1) & ~_is_full_split(case)
    usual = _usual_seconds(case, among & ~is_large)
    # First tasks are slow whatever they read, so only what their size explains is counted.
    is_cold = work.is_executors_first | (work.is_first_wave & (work.parts[TimeComponent.OTHER_PROCESS] > 0))
    seconds = np.where(is_cold, np.minimum(work.seconds, usual * ratio), work.seconds)
    is_heavy = is_large & (seconds >= STRAGGLER_RATIO * usual)
    excess = is_heavy * (seconds - usual)
    # Even partitions would fill the idle slots, but cannot gain more than the worst task overran.
    removable = np.minimum(1 - shapes.busy_share, stage_most(work, excess) / shapes.seconds)
    spilling = spill_share(work)
    removable += (1 - removable) * spilling * (is_heavy & (stage_median(work, spilling, among) == 0))
    if not removable.any() or excess.sum() < _LEAST_EXCESS_SECONDS:
        return None
    rows = worst_stage(work, removable)
    row = int(rows[excess[rows].argmax()])
    skewed = [key for key in ratios if ratios[key][row] >= _MORE_DATA]
    verb, unit = key = max(skewed, key=lambda key: (key[0] == "read", ratios[key][row]))
    amount, median = (_amount(values[key][row], unit) for values in (sizes, medians))
    evidence = (
        f"one of the {shapes.tasks[row]:,.0f} tasks of {words.stage_of_task(work, row)} {verb} {amount} and took "
        f"{words.format_seconds(work.seconds[row])}, against a median of {median} and "
        f"{words.format_seconds(stage_median(work, work.seconds, among)[row])}."
    )
    if others := int(is_heavy[rows].sum()) - 1:
        evidence += f" The stage had {counted(others, 'more large task')}."
    if spilled := work.tasks[row].disk_spill_bytes:
        evidence += f" That task spilled {words.format_bytes(spilled)}."
    grew = all(ratios["read", unit][row] < STRAGGLER_RATIO for unit in _LEAST)
    advice = _advice(case, row, medians["read", "bytes"][row], grew=grew)
    return RuleMatch(reason=Reason.DATA_SKEW, removable=removable, tasks=is_heavy, evidence=evidence, advice=advice)


def _is_full_split(case: Case) -> Mask:
    """Spark cuts files into splits of one size, and what is left over is smaller. That is no skew."""
    work = case.work
    split = sql_conf(case.run, work.stages[0]).size("spark.sql.files.maxPartitionBytes", 128 * MIB)
    scans = np.array([has_operator(stage, "FileScanRDD") or has_operator(stage, "HadoopRDD") for stage in work.stages])[
        work.stage
    ]
    read = column(work, "input_bytes")
    is_full: Mask = scans & (read >= 0.75 * split) & (read <= 1.1 * split)
    return is_full


def _usual_seconds(case: Case, is_light: Mask) -> Vector:
    """The first tasks of a stage pay for its warm-up, and are compared with each other where that is possible."""
    work, first = case.work, case.work.is_first_wave
    usual = stage_median(work, work.seconds, is_light)
    has_peers = first & (stage_sum(work, is_light & first) > 0)
    return np.where(has_peers, np.maximum(stage_median(work, work.seconds, is_light & first), usual), usual)


def _amount(count: float, unit: str) -> str:
    return words.format_bytes(count) if unit == "bytes" else f"{count:,.0f} records"


def _advice(case: Case, row: int, median_bytes: float, *, grew: bool) -> str:
    work = case.work
    stage, task = work.stages[work.stage[row]], work.tasks[row]
    source, count = partition_source(stage, task), words.partition_count(case.shapes.tasks[row], case.shapes.slots[row])
    if grew:
        return (
            "A few rows multiply in a join or an explode. Remove duplicate keys before it, or call "
            f"repartition({count}) after it, so that what follows is spread."
        )
    if source is PartitionSource.SQL_SHUFFLE and is_join(stage):
        return split_hot_key(case.run, stage, task.shuffle_read_bytes, median_bytes)
    if source is PartitionSource.SQL_SHUFFLE and has_operator(stage, "Window"):
        return (
            "One value of the window's partitionBy, often null, has too many rows, and adaptive execution cannot split "
            "it. Filter that value out first, or add a column to partitionBy."
        )
    return {
        PartitionSource.SQL_SHUFFLE: "One key, often null or a default, has too many rows. Filter it out, or add a salt such as "
        f"pmod(hash(id), {count}) to the key and combine the parts afterwards. {STABLE_SALT} "
        "Before a write, use hint('rebalance').",
        PartitionSource.RDD_SHUFFLE: "One key has too many rows. Use reduceByKey or aggregateByKey rather than groupByKey, or "
        f"add a salt such as the CRC32 of an id modulo {count} to the key and combine the parts afterwards. "
        f"{STABLE_SALT}",
        PartitionSource.JDBC: "Choose a partitionColumn whose values are spread evenly between lowerBound and upperBound.",
    }.get(
        source,
        "Its input is uneven. Store it as files of like size in a format that Spark can split (Parquet, not gzip), "
        f"or call repartition({count}) straight after reading it.",
    )
