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
SIGN = re.compile(r"(positive|> ?0|\+ve)|(negative|< ?0|-ve)")
ORDER = re.compile(
    rf"\b{SPIKE}\b[^,;]*?\b(?:(before|first|then|lead|preced|earlier)|(after|follow|lag|later))"
)
READ_VOLTAGE = re.compile(
    r"(?:\b(?:[vu][ _]?(?:read|ds?|r)|(?:read(?:ing|out)?|drain)[ _](?:voltage|bias))|\bread at|@)"
    r"\s*(?:[(\[/](m?v)[)\]]?)?\s*[=:]?\s*([-+]?\d*[.,]?\d+(?:e[-+]?\d+)?)\s*(m?v\b)?(?![\w.])"
)


def stated_dt_sign(remarks: Iterable[str]) -> int | None:
    """1 where they define dt as t_post - t_pre, and -1 where as t_pre - t_post."""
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
    """Only if they state just one."""
    found = {
        abs(float(number.replace(",", "."))) * (1e-3 if "mv" in (before, after) else 1)
        for remark in remarks
        for before, number, after in READ_VOLTAGE.findall(_plain(remark))
        if before or after or "@" not in remark
    }
    return found.pop() or None if len(found) == 1 else None


def _sign_by_order(clause: str) -> int:
    """From words such as "dt > 0: pre before post"; 0 if they are not all there."""
    sign, order = SIGN.search(clause), ORDER.search(clause)
    if not (sign and order):
        return 0
    pre_is_first = (order[1] == "pre") == bool(order[2])
    return 1 if pre_is_first == bool(sign[1]) else -1


def _plain(remark: str) -> str:
    text = unicodedata.normalize("NFKC", remark[:500]).lower()
    return re.sub("[\u03b4\u2206]|delta[ _]?", "d", re.sub("[\u2212\u2013\u2014]", "-", text))
