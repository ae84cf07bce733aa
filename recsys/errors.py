"""The one exception that callers need to catch."""


class RecsysError(ValueError):
    """Bad input or usage. The message names the cause and, where there is one, the remedy."""
