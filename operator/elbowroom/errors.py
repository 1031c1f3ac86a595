"""The one error that is the user's to fix."""


class InputError(ValueError):
    """Bad input. The message is one line that names the cause, and the file or field if there is one."""
