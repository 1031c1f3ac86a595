"""What stock Spark did not measure in a run, for people."""

from elbowroom.analysis.breakdown.work import Part, Resource, Work

_WORTH_SAYING = 0.05  # Of all task time.


def unmeasured(work: Work) -> list[str]:
    def matters(*parts: Part) -> bool:
        return bool(sum(work.parts[part].sum() for part in parts) > _WORTH_SAYING * work.seconds.sum())

    storage = "the local disk" if Part.INPUT in work.parts_on(Resource.DISK) else "the network"
    notes = {
        "Its last job failed, so this covers only the work up to that failure.": work.run.failed,
        f"This is a partial result: {work.run.partial_reason}.": bool(work.run.partial_reason),
        "The log has no CPU times, which Spark records from 2.1.": not work.has_cpu_times,
        f"Spark does not time input or output. Such tasks' time off the CPU is put down to {storage}.": matters(
            Part.INPUT, Part.OUTPUT
        ),
        "Spark does not time spills. Such tasks' time off the CPU is put down to the disk.": matters(Part.SPILL),
        "Spark does not time Python workers or other processes. Waiting for them counts as CPU.": matters(
            Part.OTHER_PROCESS
        ),
        "Spark does not tell waiting for a CPU from waiting for a lock or another service. That time is unexplained.": (
            work.has_cpu_times and matters(Part.UNEXPLAINED)
        ),
    }
    return [note for note, holds in notes.items() if holds]
