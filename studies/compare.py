"""`compare`: what a device does to a network, fault by fault, over several seeds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from trispike.datasets.splits import training_set
from trispike.lab.device_report import DeviceReport, device_report
from trispike.model.design.faults import faults_in_effect
from trispike.model.design.file import with_keys
from trispike.model.design.keys import MAX_AGE_S, Design
from trispike.model.devices.cells import retention_of
from trispike.model.devices.sections import Retention
from trispike.studies.statistics import Estimate, difference, estimate
from trispike.studies.study import Arm, Labels, Scores, Study
from trispike.studies.trial import Data
from trispike.studies.variants import each_flaw_mended, faults_in_turn, without_device
from trispike.support.errors import InputError, RunError

DAY_S = 86_400.0
TEN_YEARS_S = 3.2e8
AGE_COUNT = 8  # points of the curve of accuracy against time
CONTROLS: Mapping[str, Mapping[str, Any]] = {
    "device_without_normalisation": {"normalisation.enabled": False},
    "untrained": {"training.epochs": 0},
}


@dataclass
class Comparison:
    """Each accuracy is an `Estimate` over the seeds, on the test samples."""

    design: Design
    accuracy: dict[str, Estimate]
    """Under "device", "ideal" and the names of the two `CONTROLS`."""
    vote_accuracy: dict[str, Estimate]
    faults: dict[str, Estimate]
    """With "none", and then with each fault added to those before it."""
    gains: dict[str, Estimate]
    """What mending each property alone would add to the device's accuracy, the most first."""
    after_s: float
    """The age at which retention's gain is taken."""
    aged: dict[float, Estimate]
    """By the seconds since training. It is empty for a device that never forgets."""
    energy: dict[str, dict[str, float | None]]
    """For "training" and "scoring": the mean over the seeds, per sample."""
    use: DeviceReport
    """Which of the network's properties come from the device, and which do not."""
    forgetting: str | None
    """The warning, if the device would forget faster than it learns."""
    trained_on: int
    scored: int
    failures: list[tuple[str, str]] = field(default_factory=list)
    """Each failed run's name and cause. No mean holds them."""
    page: Path | None = None
    figures: dict[str, Figure] = field(default_factory=dict)

    @property
    def limiting(self) -> str | None:
        """The property whose mending gains most, of those whose gain stands out from the seeds'."""
        return next((name for name, gain in self.gains.items() if gain.is_positive), None)


def compare_device(study: Study, design: Design, data: Data, after_s: float | None) -> Comparison:
    device = design.device.content
    use = device_report(design)
    if device is None or use is None:
        raise InputError("compare needs a device; name one with --device")
    retention = retention_of(device) if "retention" in faults_in_effect(design) else None
    if after_s is not None and retention is None:
        raise InputError(
            f"--after has no effect, as {device.name} never forgets here; add its retention with "
            "`trispike fit retention`"
        )
    after_s = DAY_S if after_s is None else after_s
    ages_s = _ages_s(retention, after_s) if retention else []
    training_set(data.loaded(design), design, data.classes, data.limit)  # Bad data fails at once.

    designs: dict[Labels, Design] = {
        ("whole", "device"): design,
        ("whole", "ideal"): without_device(design),
        **{("whole", name): with_keys(design, keys) for name, keys in CONTROLS.items()},
        **{("added", name): each for name, each in faults_in_turn(design).items()},
        **{("mended", name): each for name, each in each_flaw_mended(design).items()},
    }
    # Equal designs get equal jobs, and so are trained once.
    in_full = Arm(design, data).with_options(ages_s=ages_s, with_energy=True)
    arms = {key: in_full if each == design else Arm(each, data) for key, each in designs.items()}
    scores = study.scored("runs", ("part", "variant"), arms)
    with_device = scores["whole", "device"]
    if not with_device.known("accuracy"):
        cause = with_device.outcomes[0].error
        raise RunError(f"every run with the device failed. The first: {cause}")

    def part(wanted: str) -> dict[str, Scores]:
        return {name: found for (which, name), found in scores.items() if which == wanted}

    by_age = {age_s: _aged(with_device, place) for place, age_s in enumerate(ages_s)}
    gains = {name: mended.minus(with_device) for name, mended in part("mended").items()}
    if by_age:
        gains["retention"] = difference(with_device.values(), by_age[after_s])
    # A gain whose runs all failed is NaN, and comes last.
    largest_first = sorted(gains, key=lambda name: -np.nan_to_num(gains[name].mean, nan=-1))
    return Comparison(
        design,
        accuracy={name: found.mean() for name, found in part("whole").items()},
        vote_accuracy={name: found.mean("vote_accuracy") for name, found in part("whole").items()},
        faults={name: found.mean() for name, found in part("added").items()},
        gains={name: gains[name] for name in largest_first},
        after_s=after_s,
        aged={age_s: estimate(values) for age_s, values in by_age.items()},
        energy={phase: _mean_energy(with_device.known(phase)) for phase in ("training", "scoring")},
        use=use,
        forgetting=next(iter(with_device.known("forgetting")), None),
        trained_on=with_device.known("trained_on")[0],
        scored=with_device.known("scored")[0],
    )


def _ages_s(retention: Retention, after_s: float) -> list[float]:
    """Round times that span the forgetting, and `after_s`."""
    if retention.tau_s:
        first_s, last_s = min(retention.tau_s) / 30, max(retention.tau_s) * 10
    else:
        first_s, last_s = retention.reference_s, max(TEN_YEARS_S, 1e3 * retention.reference_s)
    half_decades = np.rint(2 * np.log10(np.geomspace(first_s, last_s, AGE_COUNT))) / 2
    ages_s = {min(float(f"{age_s:.0e}"), MAX_AGE_S) for age_s in 10**half_decades}
    apart_s = {age_s for age_s in ages_s if not age_s / 2 < after_s < 2 * age_s}
    return sorted({after_s, *apart_s})


def _aged(scores: Scores, place: int) -> list[float | None]:
    """Each seed's accuracy at one of the ages, or None if its run failed."""
    return [accuracies[place] if accuracies else None for accuracies in scores.values("aged")]


def _mean_energy(runs: Sequence[Mapping[str, float | None]]) -> dict[str, float | None]:
    """Each figure's mean over the seeds. For the most pulses on one cell, the worst seed counts."""
    if not runs:
        return {}
    means: dict[str, float | None] = {}
    for key in runs[0]:
        values = [value for run in runs if (value := run[key]) is not None]
        summary = max if key == "most_pulses" else np.mean
        means[key] = float(summary(values)) if values else None
    return means
