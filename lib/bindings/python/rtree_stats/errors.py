"""An exception for each status of the C library."""


class RtreeError(Exception):
    """Any failure that the library reports."""


class InvalidArgumentError(RtreeError, ValueError):
    """An argument is out of range, or has the wrong shape."""


class ArgumentTypeError(InvalidArgumentError, TypeError):
    """An argument has the wrong type."""


class InvalidOptionError(RtreeError, ValueError):
    """An option is unknown, out of range, or conflicts with another option."""


class InvalidDataError(RtreeError, ValueError):
    """The data is invalid, or insufficient for the requested estimate."""


class OutOfMemoryError(RtreeError, MemoryError):
    """An allocation failed."""


class FileError(RtreeError, OSError):
    """A model's file could not be read or written."""


class InvalidModelError(RtreeError, ValueError):
    """A stored model is corrupt, newer than the library, or of a different type."""


class UnsupportedError(RtreeError, ValueError):
    """The model or score does not support the requested operation."""


class LimitExceededError(RtreeError, ValueError):
    """The call exceeds a documented limit or the option `max_memory`."""


class CallbackError(RtreeError, ValueError):
    """A user callback returned an invalid value."""


class RtreeWarning(UserWarning):
    """A warning from a successful call, such as the cause of NaN estimates."""
