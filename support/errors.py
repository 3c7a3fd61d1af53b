"""The two ways that Trispike fails on purpose. Anything else is a bug."""

import difflib
from collections.abc import Iterable


class InputError(ValueError):
    """The user's input is wrong. The message names the cause; the command exits with 2."""


class RunError(RuntimeError):
    """A check failed or a run broke. The command exits with 1."""


def suggest(word: str, choices: Iterable[str]) -> str:
    """The end of a message about an unknown word: the nearest known one, or all of them."""
    known = list(choices)
    nearest = difflib.get_close_matches(word.lower(), known, n=1)
    return f"did you mean {nearest[0]}?" if nearest else f"choose from {', '.join(known)}"
