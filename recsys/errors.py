"""The exceptions that callers need to catch."""


class RecsysError(ValueError):
    """Bad input or usage. The message names the cause and, where there is one, the remedy."""


class DivergedError(RecsysError):
    """Training reached a loss that is not finite. A search can skip such settings and go on."""
