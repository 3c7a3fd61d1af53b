"""Li et al.'s Fig. 4b-c: the rules, the tuning factor G, neurons and epochs on MNIST."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from trispike.datasets.splits import training_set
from trispike.studies import plots
from trispike.studies.report import Claim, Report, Verdict
from trispike.studies.rules import KINDS, advantage, amplitudes, note_device
from trispike.studies.study import Arm, Labels, Scores, Study
from trispike.studies.trial import TRAINING_ACCURACY

# The preset mnist-650 is tuned for speed, and has neither the paper's code nor its epochs.
NETWORK = Path(__file__).parent / "presets" / "poisson-650.toml"
# Published: the best tuning factor G, the best epochs, and the training accuracy of GT-STDP.
BEST_G = 0.06
BEST_EPOCHS = 3
BEST_ACCURACY = 0.988
# The paper's names for a kind of rule with a value of G.
RULES = {
    "pair": ("pair", 0.0),
    "triplet": ("triplet", 0.0),
    "GP-STDP": ("pair", BEST_G),
    "GT-STDP": ("triplet", BEST_G),
}
GOAL = 0.9  # the accuracy that the paper's learning curves pass
HALVED_BELOW = 0.6  # G "halves" the images needed if it leaves less than this share


class Plan(NamedTuple):
    limit: int | None
    scored: int | None
    factors: tuple[float, ...]
    """Tuning tries each of these as a factor on the rule's amplitudes."""
    stops: tuple[int, ...]
    """The points of a learning curve, in images learnt by STDP.

    At every point, the read-out learns from as many images as the last one has.
    """
    gs: tuple[float, ...]
    """The values of G that are compared."""
    neurons: tuple[int, ...]
    epochs: tuple[int, ...]


FULL = Plan(
    limit=None,
    scored=None,
    factors=(1, 0.5, 0.7, 1.4, 2, 2.8),
    stops=(500, 1000, 2000, 5000, 10_000, 20_000),
    gs=(0, 0.02, 0.04, BEST_G, 0.08, 0.1, 0.12),
    neurons=(100, 200, 400, 650, 1000),
    epochs=(1, 2, 3, 4),
)
QUICK = Plan(
    limit=1500,
    scored=500,
    factors=(1, 2),
    stops=(300, 1500),
    gs=(0, BEST_G, 0.12),
    neurons=(100, 650),
    epochs=(1, 3),
)


def run(study: Study) -> Report:
    plan = QUICK if study.quick else FULL
    design = study.design(str(NETWORK))
    data = study.source("mnist")._replace(limit=plan.limit, scored=plan.scored)
    samples = training_set(data.loaded(design), design, limit=plan.limit)[1].samples
    report = study.new_report("The rules on MNIST (Li et al. 2025, Fig. 4b-c)", "mnist")
    note_device(report, design)
    report.text(
        f"The network has {design.network.neurons} neurons and Poisson inputs of "
        f"{design.encoder.steps} steps, and is trained on {samples:,} images. Each rule's "
        f"amplitudes are chosen from {len(plan.factors)} sizes on a fifth of them, and all "
        "figures are on test images unless they say otherwise. The paper's are training "
        "accuracies, so its claims of an accuracy and about G are judged by ours; those about "
        "the network's size are judged on test images. The network's other "
        "values were chosen with the triplet rule. The paper gives no formula for G: in our "
        "reading it scales every amplitude by 1 + G. GP- and GT-STDP are the tuned rules with "
        f"G = {BEST_G:.0%}."
    )
    arms = {(kind,): Arm(design, data).with_keys({"rule.kind": kind}) for kind in KINDS}
    tuned = study.tuned("rules", ["rule"], arms, [amplitudes(design, f) for f in plan.factors])
    _rules(study, report, tuned)
    _curves(study, report, tuned, plan)
    _tuning_factor(study, report, tuned, plan)
    _sizes(study, report, tuned["triplet",], plan)
    return report


def _with_g(tuned: dict[Labels, Arm], kind: str, g: float) -> Arm:
    return tuned[kind,].with_keys({"rule.tuning_factor": g})


def _stopped(arm: Arm, images: int, plan: Plan) -> Arm:
    """The arm, with STDP stopped after this many images."""
    assert arm.data
    arm = arm._replace(data=arm.data._replace(limit=plan.stops[-1]))
    arm = arm.with_options(scores_training=True)
    return arm.with_keys({"training.epochs": 1, "training.stdp_samples": images})


def _rules(study: Study, report: Report, tuned: dict[Labels, Arm]) -> None:
    arms = {(name,): _with_g(tuned, *rule) for name, rule in RULES.items()}
    arms["STDP off",] = tuned["triplet",].with_keys({"training.epochs": 0})
    arms = {name: arm.with_options(scores_training=True) for name, arm in arms.items()}
    scores = study.scored("rules", ["rule"], arms)
    pair, triplet, best = scores["pair",], scores["triplet",], scores["GT-STDP",]
    pair_training = pair.mean(TRAINING_ACCURACY)
    triplet_training = triplet.mean(TRAINING_ACCURACY)
    best_training = best.mean(TRAINING_ACCURACY)
    both_pass = pair_training.mean > GOAL and triplet_training.mean > GOAL
    paper = {"pair": "over 90%", "triplet": "over 90%", "GT-STDP": "98.8%"}
    report.heading("After three epochs")
    report.table(
        ("Rule", "By the read-out", "By vote", "On training data", "The paper, on training data"),
        [
            (
                name,
                found.mean(),
                found.mean("vote_accuracy"),
                found.mean(TRAINING_ACCURACY),
                paper.get(name, ""),
            )
            for (name,), found in scores.items()
        ],
    )
    report.text(f"Over the pair rule, the triplet rule shows {advantage(triplet.minus(pair))}.")
    report.claims += [
        Claim(
            "Pair and triplet STDP both pass 90% on MNIST",
            f"on training data: pair {pair_training}, triplet {triplet_training}. On test data: "
            f"pair {pair.mean()}, triplet {triplet.mean()}, where the triplet rule shows "
            f"{advantage(triplet.minus(pair))}",
            Verdict.of(both_pass, pair_training, triplet_training),
        ),
        Claim(
            "GT-STDP reaches 98.8%, on training data",
            f"{best_training} on training data, and {best.mean()} on test data",
            Verdict.of(best_training.mean >= BEST_ACCURACY, best_training),
        ),
    ]


def _curves(study: Study, report: Report, tuned: dict[Labels, Arm], plan: Plan) -> None:
    arms = {
        (name, images): _stopped(_with_g(tuned, *rule), images, plan)
        for name, rule in RULES.items()
        for images in plan.stops
    }
    scores = study.scored("curves", ["rule", "stdp_images"], arms)
    figure, (axes,) = plots.panels(1)
    needed = {}
    for name in RULES:
        curve = [scores[name, images] for images in plan.stops]
        plots.line(axes, plan.stops, [point.mean() for point in curve], name)
        on_training = [point.mean(TRAINING_ACCURACY).mean for point in curve]
        needed[name] = images_to_goal(plan.stops, on_training)
    axes.axhline(100 * GOAL, color="grey", linestyle=":")
    axes.set(xscale="log", xlabel="images learnt by STDP")
    axes.legend()
    report.heading("Learning curves")
    report.figure(
        figure,
        "After Fig. 4b. At each point STDP stops, and a new read-out learns from "
        f"{plan.stops[-1]:,} images on the frozen layer.",
    )
    shown = {name: f"{count:,.0f}" if count else "not reached" for name, count in needed.items()}
    report.table(("Rule", f"Images until training accuracy passes {GOAL:.0%}"), shown.items())
    without_g, with_g = needed["triplet"], needed["GT-STDP"]
    if without_g and with_g:
        evidence = [point.mean() for point in scores.values()]
        verdict = Verdict.of(with_g < HALVED_BELOW * without_g, *evidence)
    else:
        verdict = Verdict.NOT_TESTABLE
    ours = (
        f"images needed, on training data: {shown['triplet']} without G, {shown['GT-STDP']} with 6%"
    )
    report.claims.append(Claim("G halves the iterations needed for 90%", ours, verdict))


def images_to_goal(stops: Sequence[int], accuracies: Sequence[float]) -> float | None:
    """Where a learning curve first passes `GOAL`, or None if it never does.

    Between two points, the curve is taken as straight on a logarithmic axis.
    """
    for at, accuracy in enumerate(accuracies):
        if accuracy >= GOAL:
            around = slice(max(0, at - 1), at + 1)
            found = np.exp(np.interp(GOAL, accuracies[around], np.log(stops[around])))
            return float(found) if np.isfinite(found) else None
    return None


def _tuning_factor(study: Study, report: Report, tuned: dict[Labels, Arm], plan: Plan) -> None:
    early, late = plan.stops[len(plan.stops) // 3], plan.stops[-1]
    lengths = (early, late)
    arms = {
        (kind, g, images): _stopped(_with_g(tuned, kind, g), images, plan)
        for kind in KINDS
        for g in plan.gs
        for images in lengths
    }
    scores = study.scored("tuning-factor", ["rule", "g", "stdp_images"], arms)
    figure, panels = plots.panels(2)
    for axes, images in zip(panels, lengths, strict=True):
        for kind in KINDS:
            means = [scores[kind, g, images].mean() for g in plan.gs]
            plots.line(axes, [100 * g for g in plan.gs], means, kind)
        axes.set(xlabel="G, %", title=f"after {images:,} images")
        axes.legend()
    gains = {
        (kind, images): scores[kind, BEST_G, images].minus(
            scores[kind, 0, images], TRAINING_ACCURACY
        )
        for kind in KINDS
        for images in lengths
    }
    report.heading("The tuning factor")
    report.figure(figure, "After Fig. 4c.")
    report.table(
        ("Rule", "STDP images", "G = 6% less G = 0, on training data"),
        [(kind, f"{images:,}", gain.in_points()) for (kind, images), gain in gains.items()],
    )
    gain = gains["triplet", late]
    peak = max(plan.gs, key=lambda g: scores["triplet", g, late].mean(TRAINING_ACCURACY).mean)
    effect = "an effect" if gain.is_positive or gain.is_negative else "no effect"
    report.claims.append(
        Claim(
            "G helps below 10%, and most at 6%",
            f"G = 6% has {effect} on the triplet rule's training accuracy ({gain.in_points()}); "
            f"the highest mean is at {peak:.0%}. Early in training it makes "
            f"{gains['triplet', early].in_points()}",
            Verdict.of(
                gain.is_positive and peak == BEST_G, *(point.mean() for point in scores.values())
            ),
        )
    )


def _sizes(study: Study, report: Report, triplet: Arm, plan: Plan) -> None:
    usual = triplet.design.network.neurons
    sizes = [(n, 1) for n in plan.neurons] + [(usual, epochs) for epochs in plan.epochs]
    arms: dict[Labels, Arm] = {
        (neurons, epochs): triplet.with_keys(
            {"network.neurons": neurons, "training.epochs": epochs}
        )
        for neurons, epochs in sizes
    }
    scores = study.scored("sizes", ["neurons", "epochs"], arms)
    by_neurons = {n: scores[n, 1] for n in plan.neurons}
    by_epochs = {epochs: scores[usual, epochs] for epochs in plan.epochs}
    figure, panels = plots.panels(2)
    labels = ("neurons, with one epoch", f"epochs, with {usual} neurons")
    for axes, label, series in zip(panels, labels, (by_neurons, by_epochs), strict=True):
        plots.line(axes, list(series), [point.mean() for point in series.values()])
        axes.set(xlabel=label, xticks=list(series))
    report.heading("Neurons and epochs")
    report.figure(figure, "The triplet rule, with the values tuned for 650 neurons.")
    report.claims.append(_optimum("neurons", by_neurons, usual))
    report.claims.append(_optimum("epochs", by_epochs, BEST_EPOCHS))


def _optimum(words: str, series: dict[int, Scores], published: int) -> Claim:
    best = max(series, key=lambda size: series[size].mean().mean)
    ours = "; ".join(f"{size}: {point.mean()}" for size, point in series.items())
    verdict = Verdict.of(best == published, *(point.mean() for point in series.values()))
    return Claim(f"The network is best with {published} {words}", ours, verdict)
