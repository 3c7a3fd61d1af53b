"""A user's comments outlive the values that they stood beside."""

import re
from collections import Counter
from collections.abc import Iterator

FITTED = "fitted: see [[fits]]"
ASSUMED = "assumed: not measured, so the mirror image of the other curve"
HEADING = "# These stood beside values that a fit replaced:"
STRING_OR_COMMENT = re.compile(
    r'"""(?:\\.|[^\\])*?"{3,5}|\'\'\'.*?\'{3,5}|"(?:\\.|[^"\\\n])*"|\'[^\'\n]*\'|#[^\n]*', re.S
)


def with_lost_comments(old: str, new: str) -> str:
    """`new`, and below it each line of `old` whose comment it has lost, as a comment."""
    left = Counter(comment for comment, _ in _comments(new))
    # Our own comments are never lost, so allow more of them than `old` can hold.
    left.update({f"# {FITTED}": len(old), f"# {ASSUMED}": len(old)})
    new_lines = Counter(line for _, line in _comments(new))
    lost = []
    # Lines that are still there go first, so that a repeated comment is missed where it was lost.
    for comment, line in sorted(_comments(old), key=lambda found: found[1] not in new_lines):
        left[comment] -= 1
        if left[comment] < 0:
            lost.append(line if line.startswith("#") else f"# {line}")
    return "\n".join([new.rstrip("\n"), "", HEADING, *lost, ""]) if lost else new


def _comments(text: str) -> Iterator[tuple[str, str]]:
    """Each comment of a TOML text, with its whole line."""
    for match in STRING_OR_COMMENT.finditer(text):
        if match[0].startswith("#"):
            line = text[text.rfind("\n", 0, match.start()) + 1 : match.end()]
            yield match[0].strip(), line.strip()
