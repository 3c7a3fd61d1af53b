"""What the triplet terms are for: a constructed task, and an event camera's recordings."""

from typing import Any, NamedTuple

import numpy as np

from trispike.datasets.event_camera import NMNIST_ADDRESSES
from trispike.datasets.splits import training_set
from trispike.model.design.file import with_keys
from trispike.model.design.keys import Design
from trispike.model.plan.device_rule import finest_step_s, timing_of
from trispike.studies import plots, triplet_task
from trispike.studies.report import Claim, Report, Verdict
from trispike.studies.rules import KINDS, advantage, amplitudes, note_device
from trispike.studies.study import TUNING_SEED, Arm, Labels, Scores, Study

STEP_S = 1e-3
# A rule solves the constructed task from the first accuracy up, and fails it below the second.
SOLVED, NEAR_CHANCE = 0.9, 0.35
# The event camera's network, chosen on a fifth of 200 training recordings.
CAMERA: dict[str, Any] = {
    "network.inputs": NMNIST_ADDRESSES,
    "network.neurons": 100,
    "normalisation.target_rms": 0.25,
    "neuron.threshold": 100,
    "neuron.inference_threshold": 100,
    "neuron.adaptation_rise": 2.5,
    "synapse.initial_low": 0.25,
    "synapse.initial_high": 0.35,
    "rule.a2_plus": 0.04,
    "rule.a3_plus": 0.016,
    "rule.a2_minus": 4e-3,
    "rule.a3_minus": 4e-4,
    "rule.tau_plus_s": 0.02,
    "rule.tau_minus_s": 0.01,
    "rule.tau_x_s": 0.04,
    "rule.tau_y_s": 0.04,
    "training.epochs": 4,
    "training.readout_epochs": 5,
}


class Plan(NamedTuple):
    rounds: int
    """How often each seed learns the constructed task, from new weights."""
    candidates: int
    """How many random settings each rule tries on that task."""
    recordings: int
    factors: tuple[float, ...]
    """For the event camera, tuning tries each of these on the rule's amplitudes."""


FULL = Plan(rounds=25, candidates=40, recordings=2000, factors=(1, 0.25, 0.5, 2, 4))
QUICK = Plan(rounds=5, candidates=16, recordings=100, factors=(1, 2))


def run(study: Study) -> Report:
    plan = QUICK if study.quick else FULL
    data = study.source("nmnist")._replace(limit=plan.recordings, scored=plan.recordings)
    camera = Arm(study.design("tiny", CAMERA), data)
    training_set(data.loaded(camera.design), camera.design)  # bad data fails at once
    report = study.new_report("What the triplet terms are for", "nmnist")
    note_device(report, camera.design)
    _constructed(study, report, plan)
    _camera(study, report, camera, plan)
    return report


def task_design(study: Study) -> Design:
    """A device sets the step, so that the task's intervals fall within its windows."""
    design = study.design("tiny", triplet_task.KEYS | {"device.interval_steps": 256})
    timing = timing_of(design)
    step_s = finest_step_s(design, timing) if timing else STEP_S
    # Without a leak, the potential would reach even this threshold.
    return with_keys(design, {"network.step_s": step_s, "neuron.leak_tau_s": step_s})


def candidates(design: Design, count: int) -> list[dict[str, Any]]:
    """A random search. The pair rule ignores what belongs to the triplet terms."""
    random = np.random.default_rng(TUNING_SEED)

    def between(low: float, high: float) -> float:
        return float(f"{np.exp(random.uniform(np.log(low), np.log(high))):.2g}")

    if timing_of(design):
        return [{"device.amplitude": between(0.002, 0.2)} for _ in range(count)]
    settings = []
    for number in range(count):
        keys: dict[str, Any] = {"rule.interaction": "nearest" if number % 2 else "all-to-all"}
        for amplitude in ("a2_plus", "a2_minus", "a3_plus", "a3_minus"):
            keys[f"rule.{amplitude}"] = between(5e-4, 0.2)
        for tau in ("tau_plus_s", "tau_minus_s", "tau_x_s", "tau_y_s"):
            keys[f"rule.{tau}"] = between(0.01, 0.2)
        settings.append(keys)
    return settings


def _constructed(study: Study, report: Report, plan: Plan) -> None:
    design = task_design(study)
    arm = Arm(design, None, triplet_task.triplet_trial, {"rounds": plan.rounds})
    arms: dict[Labels, Arm] = {(kind,): arm.with_keys({"rule.kind": kind}) for kind in KINDS}
    tuned = study.tuned("constructed", ["rule"], arms, candidates(design, plan.candidates))
    on_both: dict[Labels, Arm] = {
        (kind, on): tuned[kind,].with_options(on=on) for kind in KINDS for on in ("model", "rtl")
    }
    scores = study.scored("constructed", ("rule", "on"), on_both)
    same = {kind: _same_weights(scores[kind, "model"], scores[kind, "rtl"]) for kind in KINDS}
    if not all(same.values()):
        study.failures.append(("constructed: RTL", "its weights are not the model's"))

    report.heading("A constructed task")
    report.text(
        "Four neurons each learn their own group of four inputs. A neuron is made to fire at "
        "steps 0, 40, 2,000 and 4,000. Its own group fires at 30 and 6,000, and the others at "
        "2,030 and 3,990. So all inputs have the same rate, and the same two intervals to nearby "
        "post spikes; only the own group completes post-pre-post. A step is "
        f"{design.network.step_s * 1e3:g} ms. There are ten repeats, 3 steps of jitter and stray "
        "spikes. A group counts if its own neuron weights it most, with no read-out; chance is "
        f"25%. Each rule tries the same {plan.candidates} random settings on a seed of their own, "
        f"and each scored seed has {plan.rounds} new rounds."
    )
    report.table(
        ("Rule", "On the model", "On the RTL", "Every weight equal"),
        [
            (kind, scores[kind, "model"].mean(), scores[kind, "rtl"].mean(), "yes" if ok else "no")
            for kind, ok in same.items()
        ],
    )
    figure, panels = plots.panels(2)
    for axes, kind in zip(panels, KINDS, strict=True):
        if by_seed := scores[kind, "model"].known("weights"):
            first_round = np.transpose(by_seed[0][0])
            figure.colorbar(axes.imshow(first_round, aspect="auto"), label="weight, levels")
        axes.set(title=f"{kind} rule", xlabel="input", ylabel="neuron", yticks=range(4))
        axes.set_xticks(range(0, triplet_task.INPUTS, triplet_task.GROUP_INPUTS))
    report.figure(
        figure, "The weights after the first round. Each neuron's group is on the diagonal."
    )
    pair, triplet = (scores[kind, "rtl"].mean() for kind in KINDS)
    report.claims.append(
        Claim(
            "The triplet rule tells apart spike patterns that the pair rule cannot (Fig. 1e-f)",
            f"on our constructed task, on the RTL: triplet {triplet}, pair {pair}, chance 25%",
            Verdict.of(triplet.mean >= SOLVED and pair.mean < NEAR_CHANCE, triplet, pair),
        )
    )


def _same_weights(model: Scores, rtl: Scores) -> bool:
    """A failed run's weights equal nothing."""
    weights = rtl.values("weights")
    return None not in weights and weights == model.values("weights")


def _camera(study: Study, report: Report, camera: Arm, plan: Plan) -> None:
    arms: dict[Labels, Arm] = {(kind,): camera.with_keys({"rule.kind": kind}) for kind in KINDS}
    settings = [
        amplitudes(camera.design, factor) | {"neuron.inference_threshold": threshold}
        for threshold in (100, 50)
        for factor in plan.factors
    ]
    arms = study.tuned("camera", ["rule"], arms, settings)
    arms["STDP off",] = arms["triplet",].with_keys({"training.epochs": 0})
    scores = study.scored("camera", ["rule"], arms)
    pair, triplet = scores["pair",], scores["triplet",]
    trained, scored = (max(pair.known(key), default=0) for key in ("trained_on", "scored"))
    report.heading("An event camera")
    report.text(
        f"Each recording goes in as events: {NMNIST_ADDRESSES:,} inputs for 34x34 pixels and two "
        f"polarities, in steps of {camera.design.network.step_s * 1e3:g} ms. 100 neurons learn "
        f"from {trained} recordings and are scored on {scored} others. Each rule tries the same "
        f"{len(settings)} settings on a fifth of the training recordings."
    )
    report.table(
        ("Rule", "By the read-out", "By vote"),
        [(name, found.mean(), found.mean("vote_accuracy")) for (name,), found in scores.items()],
    )
    lead = triplet.minus(pair)
    report.text(
        f"Over the pair rule, the triplet rule shows {advantage(lead)}. These digits were filmed "
        "as still images under one fixed movement, so their timing says little of their class."
    )
    report.claims.append(
        Claim(
            "The triplet rule is better at spatiotemporal features (shown without event data)",
            f"on N-MNIST: pair {pair.mean()}, triplet {triplet.mean()}: {advantage(lead)}",
            Verdict.of(lead.is_positive, lead),
        )
    )
