"""The error that reports bad input to the user."""


class InputError(ValueError):
    """Bad input. The message is one line that names the cause, and the file or field if there is one."""
