"""Traces on disk: one compressed JSON file for each run."""

import re
from collections.abc import Sequence
from pathlib import Path

import msgspec
import zstandard

from elbowroom.cli.files import write_atomically
from elbowroom.errors import InputError
from elbowroom.simulation.trace import Trace
from elbowroom.text import printable
from elbowroom.units import format_size

MAX_TRACE_BYTES = 256 * 2**20  # As JSON.
MAX_TASKS = 20_000_000
_SUFFIX = ".json.zst"
_HOW = "`elbowroom export` makes them"


def trace_path(folder: Path, namespace: str, name: str) -> Path:
    return folder / f"{namespace}.{name}{_SUFFIX}"


def write_trace(folder: Path, trace: Trace) -> None:
    content = zstandard.ZstdCompressor(level=9, write_checksum=True).compress(msgspec.json.encode(trace))
    write_atomically(trace_path(folder, trace.namespace, trace.name), content)


def read_traces(paths: Sequence[Path], earliest: float = 0) -> list[Trace]:
    """From files, and folders of them. A run that is there twice counts once."""
    traces, tasks = dict[tuple[str, str], Trace](), 0
    for file in (file for path in paths for file in _files(path)):
        try:
            trace = _read(file)
        except InputError as error:
            raise InputError(f"{file}: {error}") from None
        if trace.environment.submitted >= earliest and traces.setdefault((trace.namespace, trace.name), trace) is trace:
            tasks += sum(len(stage.seconds) for stage in trace.stages)
        if tasks > MAX_TASKS:
            raise InputError(f"the traces have over {MAX_TASKS:,} tasks, the limit; choose fewer with --since")
    if not traces:
        raise InputError("no trace is as recent as --since asks")
    return list(traces.values())


def _files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    files = (one for one in path.rglob("[!.]*") if one.name.lower().endswith((_SUFFIX, ".json")) and one.is_file())
    if not (found := sorted(files)):
        raise InputError(f"{path}: holds no trace; {_HOW}")
    return found


def _read(file: Path) -> Trace:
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
            raise InputError("is in a format that this Elbowroom does not know; upgrade it") from None
        raise InputError(f"is not a whole trace ({printable(str(error), 120)}); {_HOW}") from None
