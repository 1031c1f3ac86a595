"""A child process that holds one run, and calls functions on it. Pickles pass only between it and its parent."""

import asyncio
import os
import pickle
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

from elbowroom.errors import InputError
from elbowroom.units import format_duration

T = TypeVar("T")

_LENGTH_BYTES = 8


class ProcessLostError(InputError):
    pass


class TooSlowError(InputError):
    pass


class LogProcess:
    def __init__(self, process: asyncio.subprocess.Process, patience_seconds: float) -> None:
        self._process = process
        self._patience_seconds = patience_seconds

    @classmethod
    async def start(cls, patience_seconds: float) -> "LogProcess":
        pipe = asyncio.subprocess.PIPE
        process = await asyncio.create_subprocess_exec(sys.executable, "-m", __name__, stdin=pipe, stdout=pipe)
        return cls(process, patience_seconds)

    async def hold(self, read: Callable[..., object], *arguments: Any) -> bool:
        """Whether `read` gave a run."""
        return bool(await self._ask(read, arguments))

    async def call(self, function: Callable[..., T], *arguments: Any) -> T:
        result: T = await self._ask(function, arguments)
        return result

    async def aclose(self) -> None:
        with suppress(ProcessLookupError):
            self._process.kill()
        await self._process.wait()

    async def _ask(self, function: Callable[..., object], arguments: tuple[Any, ...]) -> Any:
        assert self._process.stdin and self._process.stdout
        self._process.stdin.write(pickle.dumps((function, arguments)))
        try:
            async with asyncio.timeout(self._patience_seconds):
                length = int.from_bytes(await self._process.stdout.readexactly(_LENGTH_BYTES))
                result, error = pickle.loads(await self._process.stdout.readexactly(length))
        except TimeoutError:
            raise TooSlowError(f"the event log took over {format_duration(self._patience_seconds)}") from None
        except asyncio.IncompleteReadError:
            raise ProcessLostError("the process that read it was killed, probably for lack of memory") from None
        if error:
            raise error
        return result


def _serve() -> None:
    """Ends when its parent does, which closes its input."""
    os.nice(10)
    run, replies, sys.stdout = None, sys.stdout.buffer, sys.stderr
    with suppress(EOFError, BrokenPipeError):
        while True:
            function, arguments = pickle.load(sys.stdin.buffer)
            try:
                result = function(run, *arguments) if run else bool(run := function(*arguments))
                reply = pickle.dumps((result, None))
            except Exception as error:
                reply = pickle.dumps((None, error))
            replies.write(len(reply).to_bytes(_LENGTH_BYTES) + reply)
            replies.flush()


if __name__ == "__main__":
    _serve()
