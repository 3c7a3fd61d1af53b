"""Seo et al.'s Fig. 4: a single layer that learns spoken words by pulses."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from trispike.datasets.images import TRAIN
from trispike.model.design.file import load_design, with_keys
from trispike.model.design.keys import Design
from trispike.model.devices.device import load_device
from trispike.studies import plots
from trispike.studies.pulse_conditions import CONDITIONS, with_pulses
from trispike.studies.report import Claim, Report, Verdict
from trispike.studies.statistics import estimate
from trispike.studies.study import Arm, Labels, Scores, Study
from trispike.studies.trial import Data, perceptron_trial

SOFTWARE, HYBRID, OWN = "software", "hybrid", "your device"
UNREFRESHED, IDEAL = "hybrid, no refresh", "ideal"
# Published: the best accuracy on five words, and the learning curve's fluctuation.
PAPER = {
    SOFTWARE: (0.953, 0.061),
    "WSe2": (0.736, 0.125),
    "MoS2": (0.785, 0.079),
    HYBRID: (0.942, 0.049),
}
FEATURES = ("spectrogram", "pattern", "time", "frequency", "cochleagram")
COLUMNS = ("digits", "features", "synapse")
# For MNIST with two layers. These values are assumed; only the read-out's are tuned.
HIDDEN_LAYER = {
    "network.neurons": 100,
    "neuron": {"inhibition": "none", "threshold": 2},
    "rule": {"kind": "pair", "gate": "error", "a2_plus": 0.001, "feedback": 1, "near": 0.3},
    "synapse": {"weight_bits": 8, "signed": True, "initial_low": 0.4, "initial_high": 0.6},
    "readout.initial_spread": 0.1,
    "training.epochs": 1,
}


class Plan(NamedTuple):
    """The size of the study. A count of None stands for all the samples."""

    epochs: int
    recordings: int | None
    images: int
    scored: int | None
    candidates: tuple[tuple[float, float], ...]
    """The read-out's rate and margin."""
    on_rtl: int | None
    """The recordings of the run that the RTL repeats."""


FULL = Plan(
    epochs=15,
    recordings=None,
    images=30_000,
    scored=None,
    candidates=((2e-4, 1), (5e-5, 1), (1e-3, 1), (2e-4, 4), (1e-3, 4), (1e-3, 16)),
    on_rtl=None,
)
QUICK = Plan(
    epochs=3, recordings=300, images=1000, scored=150, candidates=((2e-4, 1), (1e-3, 4)), on_rtl=100
)


def run(study: Study) -> Report:
    plan = QUICK if study.quick else FULL
    speech = study.source("fsdd")._replace(limit=plan.recordings, scored=plan.scored)
    images = study.source("mnist")._replace(limit=plan.images, scored=plan.scored)
    synapses = _synapses(study.device, plan)
    subject = OWN if study.device else HYBRID  # the synapse that the claims are judged for
    report = study.new_report("Spoken digits by pulses (Seo et al. 2020, Fig. 4)", "fsdd", "mnist")
    report.text(
        "The network is the preset acoustic: 400 inputs and a sigmoid output for each digit. A "
        "grey level becomes up to 16 spikes. The sign of label less output chooses potentiation "
        "or depression, and a synapse's chance of a pulse grows with its spikes; an output that is "
        "saturated on the right side takes none. The software baseline is the Widrow-Hoff rule in "
        f"floating point. Every synapse tries the same {len(plan.candidates)} rates and margins on "
        "a fifth of the training samples. Accuracies are on the test samples at the end of "
        f"{plan.epochs} epochs, where the paper gives its best checkpoint. The test recordings' "
        "speakers are also those of the training recordings."
    )
    _examples(report, synapses[HYBRID], speech)

    arms = _word_arms(synapses, subject, speech)
    tuned = study.tuned("words", COLUMNS, arms, _candidates(plan))
    with_curves = {
        labels: arm.with_options(curve=True)
        for labels, arm in tuned.items()
        if labels[:2] in ((5, "spectrogram"), (5, "pattern"))
    }
    scores = study.scored("words", COLUMNS, tuned | with_curves)
    _five_words(study, report, scores, list(synapses))
    _on_rtl(study, report, tuned[5, "spectrogram", subject], plan)
    _features(report, scores, list(synapses))
    _claims(report, scores, subject)
    _conditions(study, report, tuned[5, "spectrogram", subject])
    _mnist(study, report, synapses, images, plan)
    return report


def _synapses(device: str | None, plan: Plan) -> dict[str, Design]:
    sources = {SOFTWARE: "", "WSe2": "seo-wse2", "MoS2": "seo-mos2", HYBRID: "seo-hybrid"}
    if device:
        sources[OWN] = device
    epochs = {"training.readout_epochs": plan.epochs}
    designs = {
        name: load_design("acoustic", {"device.name": source, **epochs})
        for name, source in sources.items()
    }
    unrefreshed = with_pulses(load_device("seo-hybrid"), refresh=False)
    designs[UNREFRESHED] = with_keys(designs[HYBRID], {"device.content": unrefreshed})
    return designs


def _word_arms(synapses: dict[str, Design], subject: str, speech: Data) -> dict[Labels, Arm]:
    """Every synapse tries the main kinds of image. The others get only software and the subject."""
    arms: dict[Labels, Arm] = {}
    for digits in (5, 10):
        data = speech._replace(classes=tuple(map(str, range(digits))))
        for features in FEATURES:
            if digits == 10 and features in ("time", "frequency"):
                continue
            is_main = features == "spectrogram" or (digits, features) == (5, "pattern")
            names = list(synapses) if is_main else [SOFTWARE, subject]
            keys = {"network.classes": digits, "audio.features": features}
            for name in names:
                arms[digits, features, name] = _arm(name, synapses[name], data).with_keys(keys)
    return arms


def _arm(name: str, design: Design, data: Data) -> Arm:
    if name == SOFTWARE:
        return Arm(design, data, perceptron_trial)
    return Arm(design, data)


def _candidates(plan: Plan) -> list[dict[str, Any]]:
    return [{"readout.rate": rate, "readout.margin": margin} for rate, margin in plan.candidates]


def _examples(report: Report, design: Design, speech: Data) -> None:
    figure, panels = plots.panels(5, 2)
    figure.set_figheight(4.2)
    for row, (features, origin) in enumerate((("pattern", "upper"), ("spectrogram", "lower"))):
        words = speech.loaded(with_keys(design, {"audio.features": features})).parts[TRAIN]
        in_row = panels[5 * row :][:5]
        for axes, image, label in zip(in_row, words.pixels, words.labels, strict=False):
            axes.imshow(image.reshape(20, 20), cmap="gray", origin=origin)
            axes.set_title(f"{label}: {features}", parse_math=False, size=10)
            axes.set_axis_off()
    report.figure(
        figure,
        "After Fig. 4c. The paper's pattern is 200 amplitudes over time above 200 magnitudes over "
        "frequency. The log spectrogram has time to the right and frequency upwards.",
    )


def _five_words(
    study: Study, report: Report, scores: dict[Labels, Scores], names: Sequence[str]
) -> None:
    figure, panels = plots.panels(2)
    rows = []
    for axes, features in zip(panels, ("spectrogram", "pattern"), strict=True):
        for name in names:
            found = scores[5, features, name]
            curves = np.array(found.known("curve"))  # [seed, checkpoint, (presented, accuracy)]
            if len(curves):
                presented = curves[0, :, 0].tolist()
                accuracies = [estimate(by_seed) for by_seed in curves[..., 1].T]
                plots.line(axes, presented, accuracies, name)
            for seed, curve in zip(study.seeds, found.values("curve"), strict=True):
                labels = {"features": features, "synapse": name, "seed": seed}
                points = [labels | {"presented": n, "accuracy": value} for n, value in curve or ()]
                study.raw.setdefault("curves", []).extend(points)
            best = estimate(curve[:, 1].max() for curve in curves)
            fluctuation = estimate(np.ptp(curve[len(curve) // 2 :, 1]) for curve in curves)
            paper = "{:.1%}, {:.1%}".format(*PAPER[name]) if name in PAPER else ""
            rows.append((features, name, found.mean(), best, fluctuation, paper))
        axes.set(title=features, xlabel="recordings presented", ylim=(15, 100))
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside right center", fontsize=8)
    report.heading("Five digits")
    report.figure(figure, "After Fig. 4g: the digits 0 to 4. Chance is 20%.")
    report.table(
        (
            "Image",
            "Synapse",
            "At the end",
            "Best checkpoint",
            "Fluctuation",
            "Paper: best, fluctuation",
        ),
        rows,
    )
    report.text(
        "The best checkpoint is picked on the test samples, so it flatters; it is here only beside "
        "the paper's. Our fluctuation is the curve's span over its second half."
    )


def _on_rtl(study: Study, report: Report, arm: Arm, plan: Plan) -> None:
    assert arm.data
    arm = arm._replace(data=arm.data._replace(limit=plan.on_rtl))
    seed = study.seeds[0]
    back_ends = [{"on": "model"}, {"on": "rtl"}]
    jobs = [arm._replace(options=options).job(seed) for options in back_ends]
    model, rtl = study.run("rtl", jobs, back_ends)
    if model.error or rtl.error:
        return
    if model.result != rtl.result:
        study.failures.append(("rtl", "its state or its accuracy is not the model's"))
        return
    report.text(
        f"Seed {seed} of {arm.design.device.name}, trained on {rtl.result['trained_on']:,} "
        f"spectrograms and scored on the RTL, gives {rtl.result['accuracy']:.1%}. That and every "
        "synapse's state equal the model's."
    )


def _features(report: Report, scores: dict[Labels, Scores], names: Sequence[str]) -> None:
    report.heading("Other images, and ten digits")
    tasks = dict.fromkeys((digits, features) for digits, features, _ in scores)
    rows = []
    for task in tasks:
        rows.append([*task, *(_mean_if_run(scores, (*task, name)) for name in names)])
    report.table(("Digits", "Image", *names), rows)
    report.text(
        "Time and frequency are each half of the paper's pattern, stretched to 400 points. Our "
        "cochleagram comes from gammatone filters; the paper's from Lyon's model."
    )


def _mean_if_run(scores: dict[Labels, Scores], labels: Labels) -> str:
    return str(scores[labels].mean()) if labels in scores else ""


def _claims(report: Report, scores: dict[Labels, Scores], subject: str) -> None:
    for features, words in (("pattern", "the paper's pattern"), ("spectrogram", "a spectrogram")):
        own, software = (scores[5, features, name] for name in (subject, SOFTWARE))
        singles = [scores[5, features, name] for name in ("WSe2", "MoS2")]
        leads = [own.minus(single) for single in singles]
        report.claims += [
            Claim(
                "The hybrid synapse reaches 94.2% on five words, near software's 95.3%",
                f"with {words}: {subject} {own.mean()}, software {software.mean()}",
                Verdict.of(own.mean().mean >= PAPER[HYBRID][0], own.mean(), software.mean()),
            ),
            Claim(
                "It beats WSe2 (73.6%) and MoS2 (78.5%)",
                f"with {words}: WSe2 {singles[0].mean()}, MoS2 {singles[1].mean()}",
                Verdict.of(all(lead.is_positive for lead in leads), *leads),
            ),
        ]
    refreshed = scores[5, "spectrogram", HYBRID].mean()
    unrefreshed = scores[5, "spectrogram", UNREFRESHED].mean()
    report.claims.append(
        Claim(
            "The hybrid also trains without refresh; the figures are in the supplement",
            f"with a spectrogram: {unrefreshed} without refresh, {refreshed} with it",
            Verdict.NOT_TESTABLE,
        )
    )


def _conditions(study: Study, report: Report, arm: Arm) -> None:
    device = arm.design.device.content
    assert device and device.pulses
    arms: dict[Labels, Arm] = {
        (key, value): arm.with_keys({"device.content": with_pulses(device, {key: value})})
        for key, condition in CONDITIONS.items()
        for value in condition.values
        if getattr(device.pulses.scaling, key)
    }
    report.heading("Pulse conditions")
    if not arms:
        report.text("The device's file has no pulses.scaling, so its pulses cannot be varied.")
        return
    scores = study.scored("conditions", ("key", "value"), arms)
    figure, panels = plots.panels(4, same_y=True)
    for axes, (key, condition) in zip(panels, CONDITIONS.items(), strict=True):
        if (key, condition.values[0]) in scores:
            plots.line(axes, condition.values, [scores[key, v].mean() for v in condition.values])
        axes.set(xlabel=condition.label, xticks=condition.values)
        axes.label_outer()
    report.figure(
        figure,
        "The conditions of Fig. 3c-f, on spectrograms of five digits, with the rate and margin "
        "chosen above. They act through the nonlinearity and the number of states: no result here "
        "depends on the conductance's scale. The paper's accuracies are in its supplement.",
    )


def _mnist(
    study: Study, report: Report, synapses: dict[str, Design], images: Data, plan: Plan
) -> None:
    keys = {"network.inputs": 784, "training.readout_epochs": 1}
    arms: dict[Labels, Arm] = {}
    for name, design in synapses.items():
        design = with_keys(design.model_copy(update={"audio": None}), keys)
        if name == UNREFRESHED:
            continue
        if name == SOFTWARE:
            arms[1, SOFTWARE] = _arm(SOFTWARE, design, images)
        # The software baseline's design has no device, so on the core it has the ideal synapse.
        synapse = IDEAL if name == SOFTWARE else name
        arms[1, synapse] = Arm(design, images)
        arms[2, synapse] = Arm(with_keys(design, HIDDEN_LAYER), images)
    columns = ("layers", "synapse")
    scores = study.scored("mnist", columns, study.tuned("mnist", columns, arms, _candidates(plan)))
    report.heading("MNIST")
    report.table(
        ("Synapse", "One layer: 784-10", "Two layers: 784-100-10"),
        [
            (name, _mean_if_run(scores, (1, name)), _mean_if_run(scores, (2, name)))
            for name in dict.fromkeys(name for _, name in scores)
        ],
    )
    report.text(
        f"One pass over {plan.images:,} images. The ideal synapse is linear, with 256 levels. Two "
        "layers learn together by the error-gated rule, in which a hidden neuron's pulses follow "
        "the sign of the error that comes back to it; then the read-out has one more pass. The "
        "paper's figures are in its supplement."
    )
