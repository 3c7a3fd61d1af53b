"""How a written conductance fades: by exponentials, or by a power law of the time."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from trispike.lab.curves.decay import Fall, exponential_values, find_fall, misfit
from trispike.lab.curves.exponentials import fit_exponentials
from trispike.lab.curves.least_squares import CLEAR_LEAD, Solution, solve
from trispike.lab.curves.noise import FLAT, is_flat, rms
from trispike.lab.curves.result import Fit, FlatError, Trace
from trispike.support.errors import InputError

EXPONENTIAL, POWER = "exponential", "power"
MAX_EXPONENT = 10.0
MAX_DRIFT_EXPONENT = 1.0
"""A steeper power law is merely an exponential in disguise, and is not chosen unasked."""
LOG_REFERENCE_BELOW_FIRST_STEP = 10
"""How much younger than one step between readings the cell may be at the first reading."""
NAMES = {EXPONENTIAL: "exponentials", POWER: "a power law"}


@dataclass(frozen=True)
class _Law:
    values: dict[str, Any]
    errors: dict[str, Any]
    fitted: np.ndarray
    solution: Solution
    unidentified: tuple[str, ...] = ()


def fit_retention(
    t_s: np.ndarray,
    y: np.ndarray,
    law: str | None = None,
    terms: int | None = None,
    start_s: float | None = None,
    keep_all: bool = False,
) -> Fit:
    """Left out, `law` is the one that the Bayesian information criterion prefers.

    A cell that loses nothing is a result too: a power law whose exponent is near zero.
    """
    if terms and law == POWER:
        raise InputError("--terms counts exponentials, so --law power has no use for it")
    law = EXPONENTIAL if terms else law
    fall = find_fall(t_s, y, start_s, keep_all, may_be_flat=True)
    if is_flat(fall.y):
        return _steady(fall, law)
    laws = {} if law == POWER else {EXPONENTIAL: _exponentials(fall, terms)}
    is_falling = np.polyfit(np.arange(len(fall.y)), fall.y, 1)[0] < 0
    if law != EXPONENTIAL and is_falling and fall.y.min() > 0:
        power = _power_law(fall)
        if law == POWER or power.values["drift_exponent"] < MAX_DRIFT_EXPONENT:
            laws[POWER] = power
    if not laws:
        raise InputError("a power law needs readings above zero that fall; leave --law out")

    best, *others = sorted(laws, key=lambda name: laws[name].solution.information)
    notes = [
        f"the readings suit {NAMES[other]} nearly as well as {NAMES[best]}, and the two part "
        f"beyond the {fall.t_s[-1]:.3g} s that were measured; --law chooses"
        for other in others
        if laws[other].solution.information < laws[best].solution.information + CLEAR_LEAD
    ]
    try:
        return _as_fit(fall, laws[best], *misfit(fall.y, laws[best].fitted), notes)
    except FlatError:
        return _steady(fall, law)


def _steady(fall: Fall, law: str | None) -> Fit:
    """The fit of a cell that loses nothing. Its exponent's error bounds the loss."""
    if law == EXPONENTIAL or fall.y.min() <= 0:
        raise FlatError(FLAT)
    found = _power_law(fall, may_move_reference=False)
    note = (
        f"no loss stands out from the noise in {fall.t_s[-1]:.3g} s; the residual is a share of "
        "the level"
    )
    return _as_fit(fall, found, rms(fall.y - found.fitted) / fall.y.mean(), False, [note])


def _as_fit(fall: Fall, law: _Law, residual: float, poor: bool, notes: list[str]) -> Fit:
    is_later = fall.t_s > 0
    on_log_clock = (values[is_later] for values in (fall.t_s, fall.y, law.fitted))
    return Fit(
        "retention",
        law.values | fall.table(),
        law.errors,
        residual,
        poor,
        [fall.trace("retention", law.fitted), Trace("retention_log", *on_log_clock)],
        law.unidentified,
        figures={"start_s": fall.start_s},
        notes=tuple(notes),
        left_out=fall.left_out,
    )


def _exponentials(fall: Fall, terms: int | None) -> _Law:
    found = fit_exponentials(fall.t_s, fall.y, terms)
    values, errors = exponential_values(found)
    if values["share"].min() < 0:
        raise InputError("one of the two exponentials would rise as the other falls; use --terms 1")
    return _Law(values, errors, found.fitted, found.solution, found.unidentified)


def _power_law(fall: Fall, may_move_reference: bool = True) -> _Law:
    """y = amplitude * (age / reference) ** -exponent, where the first reading's age is `reference`.

    The file's clock is taken to start at the write, unless the readings show otherwise.
    """
    t_s, y = fall.t_s, fall.y
    scale = np.ptp(y) or y.max()
    first_step_s = t_s[t_s > 0][0]

    def curve(first: float, exponent: float, log_reference: float) -> np.ndarray:
        return y.max() * first * (1 + t_s / np.exp(log_reference)) ** -exponent

    def with_reference(log_reference: float) -> Solution:
        log_ages = np.log1p(t_s / np.exp(log_reference))
        slope, intercept = np.polyfit(log_ages, np.log(y / y.max()), 1)
        return solve(
            lambda p: (curve(p[0], p[1], log_reference) - y) / scale,
            [np.exp(intercept), -slope],
            [0, -MAX_EXPONENT],
            [np.inf, MAX_EXPONENT],
        )

    log_reference = np.log(fall.start_s if fall.start_s > 0 else first_step_s)
    solution = with_reference(log_reference)
    if may_move_reference:
        earliest, latest = np.log(first_step_s) - LOG_REFERENCE_BELOW_FIRST_STEP, np.log(t_s[-1])
        moved = solve(
            lambda p: (curve(*p) - y) / scale,
            [*solution.parameters, np.log(first_step_s)],
            [0, 0, earliest],
            [np.inf, MAX_EXPONENT, latest],
        )
        if fall.start_s <= 0 or moved.beats(solution):
            solution, log_reference = moved, moved.parameters[2]

    first, exponent = solution.parameters[:2]
    values = {
        "drift_exponent": max(exponent, 0.0),
        "reference_s": np.exp(log_reference),
        "amplitude": y.max() * first,
    }
    errors = {"drift_exponent": solution.errors[1], "amplitude": y.max() * solution.errors[0]}
    return _Law(values, errors, curve(first, exponent, log_reference), solution)
