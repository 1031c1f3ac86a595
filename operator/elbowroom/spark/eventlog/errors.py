"""The errors of finding and reading an event log. Each names the location that it is about."""

from collections.abc import Iterator
from contextlib import contextmanager

from elbowroom.errors import InputError
from elbowroom.text import printable


class LogError(InputError):
    def __init__(self, location: str, cause: str) -> None:
        super().__init__(location, cause)  # Pickling, for the reply of a worker process, needs both as arguments.

    @property
    def cause(self) -> str:
        return str(self.args[1])

    def __str__(self) -> str:
        return f"{printable(self.args[0], 1000)}: {printable(self.cause, 400)}"


class LogNotFoundError(LogError):
    """Nothing exists at the location."""


class NotALogError(LogError):
    """The file is something other than an event log, as opposed to a damaged one."""


class SeveralLogsError(LogError):
    """One log was wanted, but the directory or archive has those of several applications."""


class LogTooLargeError(LogError):
    """The log exceeds one of the `ReadLimits`."""


class LimitError(InputError):
    """A limit was exceeded where the location is not known. `errors_at` turns it into a `LogTooLargeError`."""


@contextmanager
def errors_at(location: str) -> Iterator[None]:
    """Turns input and I/O errors into a `LogError` about this location."""
    try:
        yield
    except LogError:
        raise
    except LimitError as error:
        raise LogTooLargeError(location, str(error)) from None
    except InputError as error:
        raise LogError(location, str(error)) from None
    except (FileNotFoundError, NotADirectoryError):
        raise LogNotFoundError(location, "no such file or directory") from None
    except OSError as error:
        raise LogError(location, f"the location cannot be read: {error.strerror or error}") from None
