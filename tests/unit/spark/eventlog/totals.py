"""A run's totals under the names and in the units of the History Server's replies."""

STAGE_SUMS = {
    "executorRunTime": ("run_seconds", 1e3),
    "executorCpuTime": ("cpu_seconds", 1e9),
    "executorDeserializeTime": ("deserialize_seconds", 1e3),
    "jvmGcTime": ("gc_seconds", 1e3),
    "shuffleFetchWaitTime": ("fetch_wait_seconds", 1e3),
    "shuffleWriteTime": ("shuffle_write_seconds", 1e9),
    "inputBytes": ("input_bytes", 1),
    "inputRecords": ("input_records", 1),
    "outputBytes": ("output_bytes", 1),
    "outputRecords": ("output_records", 1),
    "shuffleReadBytes": ("shuffle_read_bytes", 1),
    "shuffleRemoteBytesRead": ("shuffle_remote_bytes", 1),
    "shuffleReadRecords": ("shuffle_read_records", 1),
    "shuffleWriteBytes": ("shuffle_write_bytes", 1),
    "shuffleWriteRecords": ("shuffle_write_records", 1),
    "memoryBytesSpilled": ("memory_spill_bytes", 1),
    "diskBytesSpilled": ("disk_spill_bytes", 1),
    "peakExecutionMemory": ("peak_memory_bytes", 1),
    "resultSize": ("result_bytes", 1),
}
EXECUTOR_SUMS = {
    "totalGCTime": ("gc_seconds", 1e3),
    "totalInputBytes": ("input_bytes", 1),
    "totalShuffleRead": ("shuffle_read_bytes", 1),
    "totalShuffleWrite": ("shuffle_write_bytes", 1),
}


def stage_totals(run, id, attempt):
    (stage,) = (stage for stage in run.stages if (stage.id, stage.attempt) == (id, attempt))
    tasks = [task for task in run.tasks if (task.stage, task.stage_attempt) == (id, attempt)]
    killed = sum(task.failure.kind == "TaskKilled" for task in tasks if task.failure)
    return _sums(tasks, STAGE_SUMS) | {
        "name": stage.name,
        "status": "FAILED" if stage.failed else "COMPLETE",
        "numTasks": stage.task_count,
        "numCompleteTasks": sum(task.succeeded for task in tasks),
        "numFailedTasks": sum(not task.succeeded for task in tasks) - killed,
        "numKilledTasks": killed,
    }


def executor_totals(run, id):
    tasks = [task for task in run.tasks if task.executor == id]
    totals = _sums(tasks, EXECUTOR_SUMS) | {
        "totalTasks": len(tasks),
        "completedTasks": sum(task.succeeded for task in tasks),
        "failedTasks": sum(not task.succeeded for task in tasks),
        "totalDuration": sum(round((task.finished - task.launched) * 1e3) for task in tasks),
        "totalCores": sum(executor.cores for executor in run.executors if executor.id == id and executor.added),
    }
    if id == "driver":  # For the driver these two describe its JVM, not its tasks.
        del totals["totalDuration"], totals["totalGCTime"]
    return totals


def only(keys, reply):
    return {key: reply[key] for key in keys}


def _sums(tasks, fields):
    return {
        key: sum(round((getattr(task, name) or 0) * unit) for task in tasks) for key, (name, unit) in fields.items()
    }
