"""Failures that a user can act on. Each message is one line that names the cause."""


class NidsmonError(Exception):
    """The work could not be finished. A command exits with status 1."""


class InputError(NidsmonError):
    """Wrong usage or unusable input. A command exits with status 2."""


class SourceLostError(NidsmonError):
    """Capture failed midway. It is raised after all that came before has been scored and written."""


def in_one_line(error: Exception) -> str:
    if isinstance(error, OSError):
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror or str(error)
    return f"internal error: {error!r}"
