"""What clrepro raises when the fault is in its input rather than in itself."""

from collections.abc import Iterable


class InputError(Exception):
    """Bad input or usage. The message is complete, and the command line exits with status 2."""


def suggestion(typed: str, known: Iterable[str]) -> str:
    """The tail of an error message: the nearest known name, or all of them where they are few."""
    from difflib import get_close_matches

    by_folded = {name.casefold(): name for name in known}
    if nearest := get_close_matches(typed.casefold()[:200], by_folded, n=1):
        return f"; did you mean '{by_folded[nearest[0]]}'?"
    if 0 < len(by_folded) <= 12:
        return "; choose from " + ", ".join(by_folded.values())
    return ""
