"""Puts the file's name on whatever goes wrong with it."""

from collections.abc import Iterator
from contextlib import contextmanager

from elbowroom.errors import InputError
from elbowroom.spark.eventlog.limits import LimitError
from elbowroom.text import printable


class LogError(InputError):
    def __init__(self, location: str, cause: str) -> None:
        super().__init__(location, cause)  # Both, so that it survives the trip back from a worker process.

    def __str__(self) -> str:
        return f"{printable(self.args[0], 1000)}: {printable(self.args[1], 400)}"


class LogNotFoundError(LogError):
    """Nothing is there, or no longer."""


class NotALogError(LogError):
    """Some other file, as opposed to a damaged log."""


class LogTooLargeError(LogError):
    """It is past one of the limits."""


class StoreUnavailableError(LogError):
    """The store or server failed or refused. The log may be fine, so a later try can succeed."""


@contextmanager
def errors_at(location: str) -> Iterator[None]:
    try:
        yield
    except LogError:
        raise
    except LimitError as error:
        raise LogTooLargeError(location, str(error)) from None
    except InputError as error:
        raise LogError(location, str(error)) from None
    except (FileNotFoundError, NotADirectoryError):
        raise LogNotFoundError(location, "no such file or folder") from None
    except OSError as error:
        raise StoreUnavailableError(location, f"cannot be read: {error.strerror or error}") from None
