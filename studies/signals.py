"""Touch, speech, muscle and heart, learnt from labels by the error-gated rule."""

import json
import math
from typing import Any, NamedTuple

import numpy as np

from trispike.model.design.file import load_design, with_keys
from trispike.model.design.keys import Design
from trispike.studies import plots
from trispike.studies.report import Claim, Report, Verdict
from trispike.studies.rules import KINDS, advantage, amplitudes, note_device
from trispike.studies.runner import Job, Outcome
from trispike.studies.signal_tasks import TASKS, chosen_design, data_of
from trispike.studies.signal_timing import on_rtl
from trispike.studies.sources import find_source
from trispike.studies.study import FAILED_ACCURACY, TUNING_SEED, Arm, Keys, Labels, Scores, Study

# The variants of a network that are compared, besides the two kinds of rule.
FROZEN = "frozen"
HYBRID = "seo-hybrid"
DEEP = "two layers"
DEEP_FROZEN = "two frozen layers"
SECOND_LAYER = {
    "neurons": 64,
    "connection": {"taps": 1},
    # So that it also fires with the weights that it starts from, as the frozen control needs.
    "neuron": {"threshold": 0.5},
    "synapse": {"initial_low": 0.3, "initial_high": 0.7},
}
OTHER_EPOCHS = 20  # for Braille in other networks
DEVICE_BITS = {"synapse.weight_bits": 8, "readout.weight_bits": 8}


class Plan(NamedTuple):
    samples: dict[str, int]
    """By task, the most samples that are trained on, and the most that are scored."""
    epochs: int | None
    """With None, each design keeps its own."""
    people: int | None
    """How many people of the Myo data get a network; with None, all."""
    factors: tuple[float, ...]
    """Tuning tries a candidate for each. `_varied` says what the factor changes."""
    on_rtl: tuple[str, ...] = tuple(TASKS)


FULL = Plan(samples={}, epochs=None, people=None, factors=(1, 0.5, 2))
QUICK = Plan(
    samples={"braille": 140, "fsdd": 200, "myo": 300, "qtdb": 12},
    epochs=3,
    people=1,
    factors=(1, 2),
    on_rtl=("myo",),
)


def run(study: Study) -> Report:
    plan = QUICK if study.quick else FULL
    folders = {name: find_source(name, study.data) for name in TASKS}
    report = study.new_report("Real signals by the error-gated rule", *TASKS)
    report.text(
        "Every network starts from random weights and learns in the chip's integers. The frozen "
        "control keeps its hidden weights, and gives its read-out as many passes. The designs "
        f"were chosen on validation splits with the pair rule. Each arm then tries "
        f"{len(plan.factors)} candidates, in half the passes, on a fifth of the training part: "
        "the pair rule its "
        "amplitude, the triplet rule the share of its triplet term, the control its read-out's "
        "rate. Myo has a network for each person, as `init signal` chooses it, so there its pair "
        "arm tries none; the other arms are tuned on the first person. QTDB's accuracy is over "
        "the steps that have a label."
    )
    scores: dict[Labels, Scores] = {}
    first_arms = {}
    for name, folder in folders.items():
        arms = _arms(study, plan, name, data_of(name, folder))
        first_arms[name] = arms[0]
        for variant in (*KINDS, FROZEN):
            scores[name, variant] = _scored(study, plan, name, variant, arms)
    note_device(report, first_arms["braille"].design)
    shorter = first_arms["braille"].with_keys({"training.epochs": plan.epochs or OTHER_EPOCHS})
    for variant in (HYBRID, DEEP, DEEP_FROZEN):
        scores["braille", variant] = _scored(study, plan, "braille", variant, [shorter])
    _accuracies(report, scores)
    _claims(report, scores)
    _timing(study, report, {name: first_arms[name] for name in plan.on_rtl})
    return report


def _arms(study: Study, plan: Plan, name: str, sources: list[Any]) -> list[Arm]:
    """An arm with the pair rule for each of the task's networks."""
    limit = plan.samples.get(name)
    keys = TASKS[name].keys
    sources = [each._replace(limit=limit, scored=limit) for each in sources[: plan.people]]
    if keys:
        designs = [study.design("signal", keys | (DEVICE_BITS if study.device else {}))]
    else:
        jobs = [Job(chosen_design, {"data": each}) for each in sources]
        chosen = study.run("init", jobs, [{"person": n} for n in range(len(jobs))])
        designs = [_design_in(study, each) for each in chosen]
    shorter = {"training.epochs": plan.epochs} if plan.epochs else {}
    return [Arm(*pair).with_keys(shorter) for pair in zip(designs, sources, strict=True)]


def _design_in(study: Study, chosen: Outcome) -> Design:
    """The design that `init` chose. If that run failed, the preset stands in."""
    usual = study.design("signal", DEVICE_BITS if study.device else {})
    if chosen.error:
        return usual
    design = Design.model_validate(json.loads(chosen.result["design"]))
    return with_keys(design, DEVICE_BITS | {"device": usual.device}) if study.device else design


def _varied(arm: Arm, variant: str, factor: float) -> Arm:
    """A variant of the pair rule's arm, with `factor` on the one value that tuning chooses."""
    design = arm.design
    keys: dict[str, Any] = {}
    if variant in (DEEP, DEEP_FROZEN):
        keys["layers"] = [{}, SECOND_LAYER]
    if variant == HYBRID:
        hybrid = load_design("signal", DEVICE_BITS | {"device.name": HYBRID})
        keys |= DEVICE_BITS | {"device": hybrid.device}
    if variant in (FROZEN, DEEP_FROZEN):
        passes = design.training.epochs + design.training.readout_epochs
        keys |= {"rule.kind": "none", "training.readout_epochs": passes}
        return arm.with_keys(keys | {"readout.rate": design.readout.rate * factor**3})
    if variant == "triplet":
        # o2 is about one when a neuron learns, so the two terms together stay as large.
        share = factor / 4
        a2 = design.rule.a2_plus * (1 - share)
        a3 = design.rule.a2_plus * share
        return arm.with_keys({"rule.kind": "triplet", "rule.a2_plus": a2, "rule.a3_plus": a3})
    return arm.with_keys(keys | amplitudes(design, factor))


def _scored(study: Study, plan: Plan, name: str, variant: str, arms: list[Arm]) -> Scores:
    """A seed's accuracy is the mean over the task's networks."""
    labels = {"task": name, "arm": variant}
    is_chosen_by_init = variant == "pair" and not TASKS[name].keys
    if is_chosen_by_init:
        factor = plan.factors[0]
    else:
        factor = _best_factor(study, plan, arms[0], variant, labels)
    runs = [(place, seed) for place in range(len(arms)) for seed in study.seeds]
    jobs = [_varied(arms[place], variant, factor).job(seed) for place, seed in runs]
    names: list[Keys] = [labels | {"network": place, "seed": seed} for place, seed in runs]
    outcomes = study.run("signals", jobs, names)
    seed_count = len(study.seeds)
    by_seed = [outcomes[first::seed_count] for first in range(seed_count)]
    return Scores([_mean(networks) for networks in by_seed])


def _best_factor(study: Study, plan: Plan, arm: Arm, variant: str, labels: Keys) -> float:
    """Tries each on validation samples, in half the passes."""
    short = arm.with_keys({"training.epochs": math.ceil(arm.design.training.epochs / 2)})
    jobs = [
        _varied(short, variant, factor).job(TUNING_SEED, validation=True) for factor in plan.factors
    ]
    tried = study.run("tuning", jobs, [{**labels, "factor": factor} for factor in plan.factors])
    accuracies = [outcome.result.get("accuracy", FAILED_ACCURACY) for outcome in tried]
    return plan.factors[np.argmax(accuracies)]


def _mean(outcomes: list[Outcome]) -> Outcome:
    """One outcome for several networks. It has failed if any of theirs has."""
    for outcome in outcomes:
        if outcome.error:
            return outcome
    accuracies = [outcome.result["accuracy"] for outcome in outcomes]
    return Outcome({"accuracy": float(np.mean(accuracies))})


def _accuracies(report: Report, scores: dict[Labels, Scores]) -> None:
    variants = (*KINDS, FROZEN)
    report.heading("Held-out accuracy")
    report.table(
        ("Signal", "Pair rule", "Triplet rule", "Frozen hidden layer", "Published"),
        [
            (task.title, *(scores[name, each].mean() for each in variants), task.published)
            for name, task in TASKS.items()
        ],
    )
    figure, (axes,) = plots.panels(1)
    for variant in variants:
        means = [scores[name, variant].mean() for name in TASKS]
        places = np.arange(len(TASKS)) + (variants.index(variant) - 1) / 4
        axes.bar(places, [100 * each.mean for each in means], 0.25, label=variant)
    axes.set_xticks(range(len(TASKS)), [task.title for task in TASKS.values()])
    axes.set(ylabel="accuracy, %", ylim=(0, 100))
    axes.legend(loc="lower right")
    report.figure(figure, "The same figures.")
    report.heading("Braille in other networks")
    report.table(
        ("Network", "Accuracy"),
        [(each, scores["braille", each].mean()) for each in (HYBRID, DEEP, DEEP_FROZEN)],
    )
    report.text(
        "The first has Seo et al.'s hybrid synapse, with 256 levels, in both layers. The others "
        f"have a second hidden layer of {SECOND_LAYER['neurons']} neurons. Each is tuned as above, "
        f"and has {OTHER_EPOCHS} passes."
    )


def _claims(report: Report, scores: dict[Labels, Scores]) -> None:
    for name, task in TASKS.items():
        lead = scores[name, "triplet"].minus(scores[name, "pair"])
        report.claims.append(
            Claim(
                f"The triplet rule is better at spatiotemporal features ({task.title})",
                f"gated by errors, it has {advantage(lead)}",
                Verdict.of(lead.is_positive, lead),
            )
        )


def _timing(study: Study, report: Report, first_arms: dict[str, Arm]) -> None:
    jobs = [arm._replace(function=on_rtl).job(study.seeds[0]) for arm in first_arms.values()]
    outcomes = study.run("rtl", jobs, [{"task": name} for name in first_arms])
    rows = []
    for name, outcome in zip(first_arms, outcomes, strict=True):
        found = outcome.result
        if outcome.error:
            continue
        if not found["equals_model"]:
            study.failures.append((f"rtl: task {name}", "its state is not the model's"))
            continue
        learning_s = found["learning_s_per_step"]
        rows.append(
            (
                TASKS[name].title,
                f"{found['trained_on']:,}",
                f"{found['clock_hz'] / 1e6:g} MHz",
                f"{TASKS[name].step_s / learning_s:,.0f}",
                f"{found['answer_s'] * 1e6:.1f} µs",
            )
        )
    report.heading("On the RTL")
    report.table(
        ("Signal", "Samples", "Clock", "Learning, in times real time", "Reading to answer"), rows
    )
    report.text(
        "One pass from random weights, after which every synapse equals the model's. It is the "
        "slowest pass, since most answers are still wrong. The times are the core's cycles at its "
        "design's clock, without the link. The last is from the start of a step's readings to the "
        "class, in a stream through that network."
    )
