"""What the titles, comments and footers around a table say about its columns."""

import re
import unicodedata
from collections.abc import Iterable

from trispike.support.errors import InputError

SPIKE = r"(pre|post)(?:-?synaptic)?"
# "pre-post" alone names a protocol. It is a difference after "dt =", or of times, or with "minus".
DIFFERENCE = re.compile(
    r"(?:(?:\bd?t|timing|interval|delay|difference|convention|sign)(?: ?\(\w+\))? ?"
    r"(?:[=:(]|is|(?:is )?defined as)\W*|\bt|\btime of |(?=p\w+(?: spike| time)* minus))"
    rf"(?:t|time)?\W*{SPIKE}(?: spike| time)*\W*?(?:-|minus|(?=tp))"
    rf"\W*(?:t|time(?: of)?)?\W*{SPIKE}(?![a-z]|\W*-\W*p)"
)
# Group 1 matches a positive sign, and group 2 a negative one.
SIGN = re.compile(r"(positive|> ?0|\+ve)|(negative|< ?0|-ve)")
# The groups are the spike, a word for "before" and a word for "after".
ORDER = re.compile(
    rf"\b{SPIKE}\b[^,;]*?\b(?:(before|first|then|lead|preced|earlier)|(after|follow|lag|later))"
)
# As in "Vread (mV) = 100" or "@ 0.1 V". The groups are a unit before, the number and a unit after.
READ_VOLTAGE = re.compile(
    r"(?:\b(?:[vu][ _]?(?:read|ds?|r)|(?:read(?:ing|out)?|drain)[ _](?:voltage|bias))|\bread at|@)"
    r"\s*(?:[(\[/](m?v)[)\]]?)?\s*[=:]?\s*([-+]?\d*[.,]?\d+(?:e[-+]?\d+)?)\s*(m?v\b)?(?![\w.])"
)


def stated_dt_sign(remarks: Iterable[str]) -> int | None:
    """1 where the remarks define dt as t_post - t_pre, and -1 where as t_pre - t_post."""
    signs: dict[int, str] = {}
    for remark in remarks:
        text = _plain(remark).replace("_", " ")
        found = {1 if match[1] == "post" else -1 for match in DIFFERENCE.finditer(text)}
        if not found and SIGN.search(text) and re.search(r"\b(pre|post)(synaptic)?\b", text):
            found = {_sign_by_order(clause) for clause in re.split(r"[,;]| and ", text)} - {0}
            if not found and re.search(r"\bd?t\b|interval|delay|timing", text):
                raise InputError(
                    f"the remark {remark[:80]!r} may define the sign of dt; "
                    "state it with --dt post-pre or --dt pre-post"
                )
        signs |= dict.fromkeys(found, remark)
    if len(signs) > 1:
        raise InputError(
            f"{signs[1][:80]!r} and {signs[-1][:80]!r} give dt opposite signs; "
            "state which holds with --dt post-pre or --dt pre-post"
        )
    return next(iter(signs), None)


def stated_read_voltage(remarks: Iterable[str]) -> float | None:
    """The read voltage in volts, if the remarks state one and no other."""
    found = {
        abs(float(number.replace(",", "."))) * (1e-3 if "mv" in (before, after) else 1)
        for remark in remarks
        for before, number, after in READ_VOLTAGE.findall(_plain(remark))
        if before or after or "@" not in remark
    }
    if len(found) != 1:
        return None
    return found.pop() or None  # Nothing is read at 0 V.


def _sign_by_order(clause: str) -> int:
    """The sign of dt by words such as "dt > 0: pre before post", or 0 without such words."""
    sign, order = SIGN.search(clause), ORDER.search(clause)
    if not (sign and order):
        return 0
    starts_with_pre, says_before = order[1] == "pre", bool(order[2])
    pre_is_first = starts_with_pre == says_before
    is_about_positive_dt = bool(sign[1])
    return 1 if pre_is_first == is_about_positive_dt else -1


def _plain(remark: str) -> str:
    text = unicodedata.normalize("NFKC", remark[:500]).lower()
    text = re.sub("[\u2212\u2013\u2014]", "-", text)  # the minus sign and the dashes
    return re.sub("[\u03b4\u2206]|delta[ _]?", "d", text)
