"""The errors that users are meant to read."""

import difflib
from collections.abc import Iterable


class FlametwinError(ValueError):
    """Something the user can put right. The message gives the cause, then the remedy."""


class Interrupted(FlametwinError):
    """The whole command cannot go on, through no fault of the case at hand."""


def suggest(name: str, known: Iterable[str]) -> str:
    """The remedy for an unknown name: the nearest known one, or else the list."""
    folded = {item.casefold(): item for item in known}
    endings = [item for item in folded if item.endswith(f"_{name.casefold()}")]
    if nearest := difflib.get_close_matches(name.casefold(), folded, n=1) or (endings if len(endings) == 1 else []):
        return f"did you mean {folded[nearest[0]]!r}?"
    names = list(folded.values())
    if not names:
        return "there are none to choose from"
    return f"choose from {', '.join(names[:30])}{', …' if len(names) > 30 else ''}"
