"""Which row or column of the array a label such as 3, "col 2", "R1" or "B" stands for."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from trispike.lab.array.sheet import BRACKETS

ROW, COLUMN = "row", "column"
# The front end drives the drains by row, and a network's inputs are the rows.
AXES = {
    **dict.fromkeys(("row", "r", "wl", "wordline", "drain", "input", "pre"), ROW),
    **dict.fromkeys(("column", "col", "c", "bl", "bitline", "source"), COLUMN),
    **dict.fromkeys(("neuron", "output", "post"), COLUMN),
}
# Both have three groups: the text before, the number or letter, and the text after.
NUMBERED = re.compile(r"(\D*?)(?<!^-)(\d{1,4})(?:[.,]0+(?:e\+?0+)?)?(\D*)")
LETTERED = re.compile(r"(.*[\s_-])?([a-z])()")


class Labels(NamedTuple):
    places: list[int]
    """Counted from 0, in the order of the file."""
    word: str
    """What they have in common, such as "col"."""

    @property
    def axis(self) -> str | None:
        return axis_named(self.word)


def read_labels(texts: Sequence[str]) -> Labels | None:
    """None unless the labels count lines from 0, 1 or A without a gap. They may repeat."""
    plain = [BRACKETS.sub("", text[:100]).strip().lower() for text in texts]
    numbered = [_numbered(text) for text in plain]
    words = {word for word, _ in filter(None, numbered)}
    numbers = [number for _, number in filter(None, numbered)]
    if None in numbered or len(words) != 1 or min(numbers) > 1:
        return None
    places = [number - min(numbers) for number in numbers]
    if set(places) != set(range(max(places) + 1)):
        return None
    return Labels(places, words.pop())


def read_line_labels(texts: Sequence[str]) -> Labels | None:
    """As `read_labels`, for the edge of a matrix, where no label may repeat."""
    labels = read_labels(texts)
    return labels if labels and len(set(labels.places)) == len(texts) else None


def _numbered(text: str) -> tuple[str, int] | None:
    """A label's words and its number: "col 2" gives ("col", 2), and "b" gives ("", 2)."""
    if re.fullmatch(r"\d(\.\d+)?e\+?0+", text):  # as NumPy saves a whole number
        return ("", int(float(text))) if float(text).is_integer() else None
    if match := NUMBERED.fullmatch(text):
        number = int(match[2])
    elif match := LETTERED.fullmatch(text):
        number = ord(match[2]) - ord("a") + 1
    else:
        return None
    return " ".join(re.findall(r"[^\W\d_]+", f"{match[1] or ''} {match[3]}")), number


def axes_named(text: str) -> list[str]:
    """The axes that a text such as "row \\ column" names, in its order."""
    words = re.findall(r"[a-z]+", re.sub(r"(word|bit)[ _-]line", r"\1line", text.lower()))
    stems = (re.sub(r"(?<=..)(s|no|nr|number|index|idx|id)$", "", word) for word in words)
    return [AXES[stem] for stem in stems if stem in AXES]


def axis_named(text: str) -> str | None:
    axes = set(axes_named(text))
    return axes.pop() if len(axes) == 1 else None
