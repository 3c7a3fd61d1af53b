"""Li et al.'s Fig. 4d: both rules on a small network, on characters that look alike."""

import math
import string
from typing import NamedTuple

from trispike.datasets.splits import training_set
from trispike.model.design.keys import Design
from trispike.studies import plots
from trispike.studies.report import Claim, Report, Verdict
from trispike.studies.rules import KINDS, advantage, amplitudes, note_device
from trispike.studies.study import Arm, Labels, Scores, Study
from trispike.studies.trial import TRAINING_ACCURACY

ALL = "all 62"
# The classes of each task, by its name.
TASKS = {pair: pair.split("/") for pair in ("1/I", "8/B", "2/Z", "0/O", "5/S")}
TASKS[ALL] = list(string.digits + string.ascii_letters)
PAIR_NEURONS, ALL_NEURONS = 16, 200


class Plan(NamedTuple):
    limit: int | None
    scored: int | None
    images_per_neuron: int
    """STDP runs for whole epochs, until it has seen this many images for each neuron."""
    factors: tuple[float, ...]
    """Tuning tries each of these on the rule's amplitudes, with each of `target_rms`."""
    target_rms: tuple[float, ...]


FULL = Plan(
    limit=None, scored=None, images_per_neuron=150, factors=(1, 0.5, 2, 4), target_rms=(0.325, 0.4)
)
QUICK = Plan(limit=1200, scored=400, images_per_neuron=15, factors=(1, 3), target_rms=(0.325,))


def run(study: Study) -> Report:
    plan = QUICK if study.quick else FULL
    base = study.design("tiny")
    arms = _arms(study, plan, base)
    candidates = [
        amplitudes(base, factor) | {"normalisation.target_rms": rms}
        for rms in plan.target_rms
        for factor in plan.factors
    ]
    columns = ("characters", "rule")
    tuned = study.tuned("characters", columns, arms, candidates)
    arms = {labels: arm.with_options(scores_training=True) for labels, arm in tuned.items()}
    scores = study.scored("characters", columns, arms)

    report = study.new_report("Characters that look alike (Li et al. 2025, Fig. 4d)", "emnist")
    note_device(report, base)
    report.text(
        "Classes are balanced, and every fifth image is held out. The network is the preset "
        f"tiny, with {PAIR_NEURONS} neurons for two characters and {ALL_NEURONS} for all 62. On "
        f"each task each rule tries the same {len(candidates)} settings on a fifth of the training "
        "images. The paper's text gives no figures for this comparison, which it makes on "
        "training data. So the verdicts go by training accuracy, and the rest by test accuracy."
    )
    _test_accuracies(report, scores)
    for task, words in (("1/I", "1/I"), ("8/B", "8/B"), (ALL, "all digits and letters")):
        report.claims.append(_claim(words, scores[task, "pair"], scores[task, "triplet"]))
    return report


def _arms(study: Study, plan: Plan, base: Design) -> dict[Labels, Arm]:
    """Both rules on each task."""
    source = study.source("emnist")._replace(limit=plan.limit, scored=plan.scored)
    arms: dict[Labels, Arm] = {}
    for task, classes in TASKS.items():
        neurons = ALL_NEURONS if task == ALL else PAIR_NEURONS
        arm = Arm(base, source._replace(classes=tuple(classes)))
        arm = arm.with_keys({"network.classes": len(classes), "network.neurons": neurons})
        _, history = training_set(source.loaded(base), arm.design, classes, plan.limit)
        keys = {
            # So that the thresholds settle where the preset's do.
            "neuron.adaptation_rise": base.neuron.adaptation_rise * neurons / base.network.neurons,
            "training.epochs": math.ceil(plan.images_per_neuron * neurons / history.samples),
            "training.readout_epochs": 2,
        }
        for kind in KINDS:
            arms[task, kind] = arm.with_keys(keys | {"rule.kind": kind})
    return arms


def _test_accuracies(report: Report, scores: dict[Labels, Scores]) -> None:
    leads = {task: scores[task, "triplet"].minus(scores[task, "pair"]) for task in TASKS}
    report.heading("Pair against triplet")
    figure, (axes,) = plots.panels(1)
    series = {kind: [scores[task, kind].mean() for task in TASKS] for kind in KINDS}
    plots.bars(axes, list(TASKS), series)
    report.figure(figure, "After Fig. 4d. Chance is 50% for two characters and 1.6% for all.")
    report.table(
        ("Characters", "Test images", "Pair", "Triplet", "The triplet rule shows"),
        [
            (
                task,
                max(scores[task, "pair"].known("scored"), default=""),
                *(scores[task, kind].mean() for kind in KINDS),
                advantage(leads[task]),
            )
            for task in TASKS
        ],
    )
    ahead = [task for task, lead in leads.items() if lead.is_positive]
    behind = [task for task, lead in leads.items() if lead.is_negative]
    report.text(
        f"The triplet rule is ahead on {', '.join(ahead) or 'no task'} and behind on "
        f"{', '.join(behind) or 'no task'}. With six comparisons, one interval may miss zero by "
        "chance; and each rule's seeds share one choice of settings, made on few images."
    )


def _claim(task_in_words: str, pair: Scores, triplet: Scores) -> Claim:
    lead = triplet.minus(pair, TRAINING_ACCURACY)
    return Claim(
        f"The triplet rule is better than the pair rule on {task_in_words}",
        f"on training data: pair {pair.mean(TRAINING_ACCURACY)}, "
        f"triplet {triplet.mean(TRAINING_ACCURACY)}: {advantage(lead)}",
        Verdict.of(lead.is_positive, lead),
    )
