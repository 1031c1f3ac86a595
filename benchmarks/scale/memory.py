"""Measures the memory of Elbowroom's processes from /proc. The analysis workers are the controller's descendants."""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from dataclasses import dataclass, field
from pathlib import Path

ANALYSIS_LIBRARIES = frozenset({"pandas", "sklearn"})
_SAMPLE_SECONDS = 0.2


@dataclass
class WorkerMemory:
    """The most memory that the controller's workers were seen to use, in MB."""

    peak_mb: float = 0  # Of the largest worker.
    total_mb: float = 0  # Of all workers at one time.
    libraries: set[str] = field(default_factory=set)  # Those of `ANALYSIS_LIBRARIES` that a worker had loaded.

    def sample(self, controller: int) -> None:
        # Between fork and exec, a child has its parent's command line and memory.
        workers = [pid for pid in descendants(controller) if _read(pid, "cmdline") != _read(controller, "cmdline")]
        self.peak_mb = max([self.peak_mb, *map(peak_mb, workers)])
        self.total_mb = max(self.total_mb, sum(_status_mb(pid, "VmRSS") for pid in workers))
        if self.libraries != ANALYSIS_LIBRARIES:
            self.libraries.update(*map(loaded_libraries, workers))


@contextlib.asynccontextmanager
async def sampling_workers(controller: int) -> AsyncIterator[WorkerMemory]:
    """Samples throughout the block, because a worker may exit before the block does."""
    memory = WorkerMemory()

    async def sample_forever() -> None:
        while True:
            memory.sample(controller)
            await asyncio.sleep(_SAMPLE_SECONDS)

    sampler = asyncio.create_task(sample_forever())
    try:
        yield memory
    finally:
        sampler.cancel()
        memory.sample(controller)


def peak_mb(pid: int) -> float:
    """Returns the peak resident memory of one process, without its children. It is 0 if the process has exited."""
    return _status_mb(pid, "VmHWM")


def loaded_libraries(pid: int) -> set[str]:
    """Returns the analysis libraries whose compiled modules the process has mapped."""
    maps = _read(pid, "maps")
    return {library for library in ANALYSIS_LIBRARIES if f"/{library}/" in maps}


def descendants(pid: int) -> list[int]:
    """Returns the process's children and theirs. The kernel lists each child under the thread that started it."""
    children: list[int] = []
    with contextlib.suppress(OSError):
        for thread in Path(f"/proc/{pid}/task").iterdir():
            children += map(int, _read(pid, f"task/{thread.name}/children").split())
    return [member for child in children for member in (child, *descendants(child))]


def is_read_by_worker(controller: int, path: Path) -> bool:
    """Whether one of the controller's workers has this file open."""
    for pid in descendants(controller):
        with contextlib.suppress(OSError):
            if any(descriptor.readlink() == path for descriptor in Path(f"/proc/{pid}/fd").iterdir()):
                return True
    return False


def _status_mb(pid: int, key: str) -> float:
    lines = _read(pid, "status").splitlines()
    return next((int(line.split()[1]) * 1024 / 1e6 for line in lines if line.startswith(f"{key}:")), 0)


def _read(pid: int, name: str) -> str:
    try:
        return Path(f"/proc/{pid}/{name}").read_text()
    except OSError:  # The process has exited.
        return ""
