"""The exceptions that callers need to catch."""


class RecsysError(ValueError):
    """Bad input or usage. The message names the cause and, where there is one, the remedy."""


class DivergedError(RecsysError):
    """Training reached a loss that is not finite. A search can skip such settings and go on."""


class RefusedError(RecsysError):
    """A model was trained, but failed a check, so it was not made the current version."""
