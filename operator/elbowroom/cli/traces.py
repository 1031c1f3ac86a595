"""Stores traces on disk, as one zstd-compressed JSON file per run. `export` writes them and `simulate` reads them."""

import re
from collections.abc import Sequence
from pathlib import Path

import msgspec
import zstandard

from elbowroom.cli.files import write_atomically
from elbowroom.cli.options import error_prefix
from elbowroom.errors import InputError
from elbowroom.simulation.trace import Trace
from elbowroom.text import printable
from elbowroom.units import format_size

MAX_TRACE_BYTES = 256 * 2**20  # After decompression.
MAX_TASKS = 20_000_000
_SUFFIX = ".json.zst"
_HINT = "create traces with `elbowroom export`"


def trace_path(directory: Path, namespace: str, name: str) -> Path:
    return directory / f"{namespace}.{name}{_SUFFIX}"


def write_trace(directory: Path, trace: Trace) -> None:
    content = zstandard.ZstdCompressor(level=9, write_checksum=True).compress(msgspec.json.encode(trace))
    write_atomically(trace_path(directory, trace.namespace, trace.name), content)


def read_traces(paths: Sequence[Path], earliest: float = 0) -> list[Trace]:
    """Reads trace files and directories of them. A run that appears twice counts once."""
    traces, tasks = dict[tuple[str, str], Trace](), 0
    for file in (file for path in paths for file in _trace_files(path)):
        with error_prefix(str(file)):
            trace = _read_trace(file)
        if trace.environment.submitted >= earliest and traces.setdefault((trace.namespace, trace.name), trace) is trace:
            tasks += sum(len(stage.seconds) for stage in trace.stages)
        if tasks > MAX_TASKS:
            raise InputError(f"the traces have over {MAX_TASKS:,} tasks, the limit; choose fewer with --since")
    if not traces:
        raise InputError("all traces are older than --since")
    return list(traces.values())


def _trace_files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    files = (file for file in path.rglob("[!.]*") if file.name.lower().endswith((_SUFFIX, ".json")) and file.is_file())
    if not (found := sorted(files)):
        raise InputError(f"{path}: contains no trace; {_HINT}")
    return found


def _read_trace(file: Path) -> Trace:
    try:
        with zstandard.open(file) if file.suffix.lower() == ".zst" else file.open("rb") as stream:
            text = stream.read(MAX_TRACE_BYTES + 1)
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror}") from None
    except zstandard.ZstdError:
        raise InputError("is damaged; delete it and export again") from None
    if len(text) > MAX_TRACE_BYTES:
        raise InputError(f"is over {format_size(MAX_TRACE_BYTES)}B, the limit for one trace")
    try:
        return msgspec.json.decode(text.decode("utf-8-sig"), type=Trace)
    except (ValueError, RecursionError) as error:
        if re.fullmatch(r"Invalid enum value \d+ - at `\$\.version`", str(error)):
            raise InputError("has a newer trace format; upgrade Elbowroom") from None
        raise InputError(f"is not a valid trace ({printable(str(error), 120)}); {_HINT}") from None
