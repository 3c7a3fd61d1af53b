"""Which fits are cells of one device, and so may be averaged."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from trispike.model.devices.sections import FitRecord
from trispike.support.errors import InputError

MAX_RATIO = 10.0
"""Two cells' time constants, sizes or numbers of pulses differ by at most this factor."""
MAX_THRESHOLD_GAP = 0.25
"""Two cells' thresholds differ by at most this fraction of the gate's range."""
NOISY_RESIDUAL = 0.05
NOISY_RATIO = 5.0
"""A cell is noisy if its residual is above the first, and this many times the usual one."""
COMPARED_KEYS = {
    "pulses": ("g_max", "range", "pulses_up", "pulses_down"),
    "transfer": ("slope_per_v",),
    "ppf": ("tau_s",),
}
DEFAULT_COMPARED_KEYS = ("tau_s", "amplitude")


class Members(NamedTuple):
    kept: list[FitRecord]
    others: list[tuple[FitRecord, str]]
    """Each with the reason why it stays out of the device."""


class MismatchError(InputError):
    """Some fits cannot be cells of one device, and no majority says which are."""


def members(records: Sequence[FitRecord]) -> Members:
    """Sorts one section's records into those that make up the device, and the others."""
    _require_one_kind(records)
    found = Members(list(records), [])
    _set_aside(
        found, [bool(r.unidentified) for r in found.kept], "a time constant is not identified"
    )
    # If most curves leave the equations, that is the device's own shape, and its table holds it.
    poor = [record.poor for record in found.kept]
    if records[0].section == "transfer" or np.mean(poor) <= 0.5:
        _set_aside(found, poor, "its fit is poor")
    residuals = np.array([record.residual or 0 for record in found.kept])
    usual = np.quantile(residuals, 0.5, method="lower")
    is_noisy = residuals > max(NOISY_RESIDUAL, NOISY_RATIO * usual)
    _set_aside(found, is_noisy.tolist(), "its readings scatter far more than the other cells'")
    _set_aside_strangers(found)
    terms = [len(record.values.get("tau_s", ())) for record in found.kept]
    usual_terms = Counter(terms).most_common(1)[0][0]
    options = "--law and --terms" if 0 in terms else "--terms"
    _set_aside(
        found,
        [count != usual_terms for count in terms],
        f"its time constants differ in number from the other cells'; see {options}",
    )
    return found


def _require_one_kind(records: Sequence[FitRecord]) -> None:
    for key in ("unit", "polarity"):
        kinds = sorted({record.values[key] for record in records if key in record.values})
        if len(kinds) > 1:
            advice = "state the unit with --y-unit or --read-voltage"
            raise MismatchError(
                f"cells whose {key} differs ({', '.join(kinds)}) cannot merge; "
                + (advice if key == "unit" else "give each kind its own device file")
            )


def _set_aside(found: Members, marked: Sequence[bool], reason: str) -> None:
    """Moves the marked records from `kept` to `others`, unless that would leave no cell."""
    if not all(marked):
        pairs = list(zip(found.kept, marked, strict=True))
        found.others.extend((record, reason) for record, is_marked in pairs if is_marked)
        found.kept[:] = [record for record, is_marked in pairs if not is_marked]


def _set_aside_strangers(found: Members) -> None:
    """Takes out the fit that clashes with most others, until none clash."""
    records = list(found.kept)
    clashes = dict(_clashes(records))
    open_clashes = np.any(list(clashes.values()), axis=0)
    is_stranger = np.zeros(len(records), bool)
    causes = []
    while open_clashes.any():
        # Of equals, the one that came last.
        worst = len(records) - 1 - int(np.argmax(open_clashes.sum(axis=1)[::-1]))
        other = int(np.argmax(open_clashes[worst]))
        key = next(key for key, pairs in clashes.items() if pairs[worst, other])
        own, theirs = (_size(records[index], key) for index in (worst, other))
        causes.append(f"its {key} is {own:.4g}, against {theirs:.4g} for {records[other].cell}")
        found.others.append((records[worst], causes[-1]))
        is_stranger[worst] = True
        open_clashes[worst, :] = open_clashes[:, worst] = False
    if is_stranger.mean() >= 0.5:
        raise MismatchError(
            f"{found.others[-1][0].cell} is no cell of the same device: {causes[-1]}. "
            "Give it a device file of its own, or drop one of the two with --leave-out NAME"
        )
    found.kept[:] = [record for record, out in zip(records, is_stranger, strict=True) if not out]


def _clashes(records: Sequence[FitRecord]) -> Iterator[tuple[str, np.ndarray]]:
    """For each key, which pairs of records are too far apart in it."""
    section = records[0].section
    for key in COMPARED_KEYS.get(section, DEFAULT_COMPARED_KEYS):
        sizes = np.array([_size(record, key) for record in records])
        is_larger = np.greater.outer(np.abs(sizes), MAX_RATIO * np.abs(sizes))
        has_other_sign = np.multiply.outer(sizes, sizes) < 0
        yield key, is_larger | is_larger.T | has_other_sign
    if section == "transfer":
        thresholds_v = np.array([record.values["threshold_v"] for record in records])
        span_v = max(np.ptp(record.values["gate_v"]) for record in records)
        gaps_v = np.abs(np.subtract.outer(thresholds_v, thresholds_v))
        yield "threshold_v", gaps_v > MAX_THRESHOLD_GAP * span_v


def _size(record: FitRecord, key: str) -> float:
    """The number by which cells are compared, or NaN, which clashes with nothing, if unknown."""
    values = record.values
    if "drift_exponent" in values:
        return np.nan  # A power law has no time or size of its own.
    if key == "range":
        return values["g_max"] - values["g_min"]
    if key == "g_max" and values["g_min"] <= 0:
        return np.nan  # The readings are changes, from an arbitrary zero.
    if key == "tau_s":
        shares = np.abs(values.get("share", np.ones(len(values[key]))))
        return float(np.exp(np.average(np.log(values[key]), weights=shares)))
    if key == "amplitude" and record.unidentified:
        return np.nan
    return values.get(key, np.nan)
