"""Exceptions that the user can resolve."""

from pavescout.text import replace_unprintable


class PavescoutError(Exception):
    """An error shown without a traceback. Its message names the cause and the remedy."""

    def __str__(self) -> str:
        # Messages quote paths and table cells, which could contain terminal escape sequences.
        return "\n".join(replace_unprintable(line) for line in super().__str__().splitlines())


class UnreadableImageError(PavescoutError):
    """One image is unreadable. The reason is recorded, and processing continues with the other images."""
