"""The rules in floating point and continuous time: what the integer model approximates."""

import math
from collections.abc import Iterable

from trispike.model.design.keys import RuleSection
from trispike.model.devices.timing import Timing


def _published(amplitudes: tuple[float, ...], tau_x_s: float, tau_y_s: float) -> RuleSection:
    names = ("a2_plus", "a3_plus", "a2_minus", "a3_minus")
    taus = {"tau_plus_s": 16.8e-3, "tau_minus_s": 33.7e-3, "tau_x_s": tau_x_s, "tau_y_s": tau_y_s}
    return RuleSection.model_validate(dict(zip(names, amplitudes, strict=True)) | taus)


# Published: the full all-to-all fits of Pfister and Gerstner, J. Neurosci. 26, 9673 (2006).
PUBLISHED_RULES = {
    "cortex": _published((5e-10, 6.2e-3, 7e-3, 2.3e-4), tau_x_s=0.101, tau_y_s=0.125),
    "hippocampus": _published((6.1e-3, 6.7e-3, 1.6e-3, 1.4e-3), tau_x_s=0.946, tau_y_s=0.027),
}


def _in_order(pre_s: Iterable[float], post_s: Iterable[float]) -> list[tuple[float, bool]]:
    """(time, is post). At equal times the pre spike comes first."""
    return sorted([(time, False) for time in pre_s] + [(time, True) for time in post_s])


def triplet_updates(
    rule: RuleSection, pre_s: Iterable[float], post_s: Iterable[float]
) -> list[float]:
    """The change of an unbounded weight at each spike."""
    r1 = r2 = o1 = o2 = 0.0
    accumulates = rule.interaction == "all-to-all"
    a3_plus, a3_minus = (rule.a3_plus, rule.a3_minus) if rule.kind == "triplet" else (0.0, 0.0)
    updates, previous_s = [], -math.inf
    for time_s, is_post in _in_order(pre_s, post_s):
        elapsed_s, previous_s = time_s - previous_s, time_s
        r1 *= math.exp(-elapsed_s / rule.tau_plus_s)
        r2 *= math.exp(-elapsed_s / rule.tau_x_s)
        o1 *= math.exp(-elapsed_s / rule.tau_minus_s)
        o2 *= math.exp(-elapsed_s / rule.tau_y_s)
        if is_post:
            updates.append(r1 * (rule.a2_plus + a3_plus * o2))
            o1, o2 = (o1 + 1, o2 + 1) if accumulates else (1.0, 1.0)
        else:
            updates.append(-o1 * (rule.a2_minus + a3_minus * r2))
            r1, r2 = (r1 + 1, r2 + 1) if accumulates else (1.0, 1.0)
    return [update * rule.gain for update in updates]


def device_updates(
    timing: Timing, span_s: float, pre_s: Iterable[float], post_s: Iterable[float]
) -> list[float]:
    """The change at each spike by a device's timing windows, as the table rule makes it.

    A spike ends a triplet if its side's last spike led the other side's by less than `span_s`.
    """
    last: dict[bool, tuple[float, bool]] = {}
    updates = []
    for spike in _in_order(pre_s, post_s):
        time_s, is_post = spike
        own, other = last.get(is_post), last.get(not is_post)
        if other is None:
            updates.append(0.0)
        elif timing.has_triplets and own and own < other and other[0] - own[0] < span_s:
            triplet = timing.post_pre_post if is_post else timing.pre_post_pre
            updates.append(float(triplet(other[0] - own[0], time_s - other[0])))
        else:
            updates.append(float(timing.pair((time_s - other[0]) * (1 if is_post else -1))))
        last[is_post] = spike
    return updates
