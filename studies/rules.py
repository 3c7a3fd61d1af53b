"""What the studies that compare the pair and the triplet rule have in common."""

from trispike.lab.synapse import AMPLITUDES
from trispike.model.design.keys import Design
from trispike.model.plan.device_rule import timing_of
from trispike.studies.report import Report
from trispike.studies.statistics import Estimate

KINDS = ("pair", "triplet")


def amplitudes(design: Design, factor: float) -> dict[str, float]:
    """The keys that make every update `factor` times as large."""
    if timing_of(design):
        return {"device.amplitude": design.device.amplitude * factor}
    return {f"rule.{key}": getattr(design.rule, key) * factor for key in AMPLITUDES}


def advantage(lead: Estimate) -> str:
    """Puts into words the triplet rule's accuracy minus the pair rule's."""
    if not lead.runs:
        return "the runs failed"
    if lead.is_positive:
        words = "an advantage"
    elif lead.is_negative:
        words = "a disadvantage"
    else:
        words = "no advantage"
    return f"{words} ({lead.in_points()})"


def note_device(report: Report, design: Design) -> None:
    """Warns the reader if the user's device cannot tell the two rules apart."""
    timing = timing_of(design)
    if design.device.content and timing is None:
        report.notices.append(
            "This device has no timing windows: the rules are the ideal ones, and the weights "
            "move along its conductance curves."
        )
    elif timing and not timing.has_triplets:
        report.notices.append("This device has no triplet windows, so both rules are the same.")
