"""The errors that users see."""


class TwnccError(Exception):
    """Bad input or a missing tool. The message names the file, the place and the rule."""


class CheckFailed(Exception):
    """A result did not pass its check."""
