"""Tracking vehicles through occlusion, and what STDP adds to it (Li et al., Fig. 6)."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from trispike.studies.report import Claim, Report, Verdict
from trispike.studies.rules import advantage
from trispike.studies.runner import Job, Result
from trispike.studies.study import Scores, Study
from trispike.support.errors import InputError
from trispike.tracking import experiments
from trispike.tracking.boxes import Vehicles
from trispike.tracking.experiments import HELD_OUT, KITTI, TRACKERS, TRAINING, Material
from trispike.tracking.pictures import filmstrip, kernel_figure
from trispike.tracking.scenes import HIDDEN_IDS, KINDS, Scene, kept_identities
from trispike.tracking.settings import RULES, Settings
from trispike.tracking.stdp_layer import layer_design

NAMES = {"none": "no STDP", "pair": "pair rule", "triplet": "triplet rule"}
PUBLISHED = {"none": "76.32%", "pair": "84.73%", "triplet": "90.44%"}
CLIP_NAMES = [Path(name).name for name in HELD_OUT]


class Plan(NamedTuple):
    """The shipped detector is scored as it is. A variant is trained for each rule and seed."""

    steps: int
    """The steps of SGD that train a variant."""
    variant_frame_stride: int
    """One in this many held-out frames is scored."""
    shipped_frame_stride: int
    variant_scenes: int
    shipped_scenes: int
    max_seeds: int | None
    back_end: str
    """Where the first layer's spikes are checked."""


FULL = Plan(
    steps=2000,
    variant_frame_stride=5,
    shipped_frame_stride=1,
    variant_scenes=48,
    shipped_scenes=200,
    max_seeds=None,
    back_end="rtl",
)
QUICK = Plan(
    steps=80,
    variant_frame_stride=25,
    shipped_frame_stride=15,
    variant_scenes=4,
    shipped_scenes=8,
    max_seeds=2,
    back_end="model",
)


def run(study: Study) -> Report:
    plan = QUICK if study.quick else FULL
    study.seeds = study.seeds[: plan.max_seeds]
    settings = Settings(steps=plan.steps, device=study.device or Settings().device)
    layer_design(device=settings.device)  # a bad device fails here, not in every run
    root = _vehicles_folder(study.data)
    material = Material.of(root, plan.shipped_frame_stride, plan.shipped_scenes)
    first_scenes = list(material.composed(len(KINDS)))
    report = study.new_report("Tracking vehicles through occlusion")
    _method(report)

    jobs = {
        "highway": Job(experiments.shipped_run, {"material": material}),
        "kitti": Job(experiments.kitti_run, {"material": material}),
        "spikes": Job(experiments.spike_run, {"material": material, "on": plan.back_end}),
    }
    outcomes = study.run("shipped", list(jobs.values()), [{"part": part} for part in jobs])
    highway, kitti, spikes = (outcome.result for outcome in outcomes)
    report.heading("The shipped detector")
    if spikes:
        _spikes(study, report, spikes, plan.back_end)
    if highway:
        _highway(report, highway, first_scenes)
    if kitti:
        _kitti(report, kitti)
    material = material._replace(frame_stride=plan.variant_frame_stride, scenes=plan.variant_scenes)
    _variants(study, report, material, settings, first_scenes)
    return report


def _vehicles_folder(data: Path | None) -> Path:
    needed = (*TRAINING, *HELD_OUT, KITTI)
    if data:
        for root in (data / "vehicles", data):
            if all((root / name).is_dir() for name in needed):
                return root
    raise InputError(
        f"this study needs the folders {', '.join(needed)} in a folder named vehicles, within "
        "that of --data; docs/results/tracking.md says what they hold"
    )


def _method(report: Report) -> None:
    report.text(
        "The paper's vehicle data is private, and it does not define its accuracy. So the data "
        "and the measures here are ours. Detectors learn from three highway clips (Yudha Bhakti "
        "Nugraha and Kris, in Roboflow 100) and from top-view road pictures (Roboflow user "
        f"farzad), both CC BY 4.0. The clips {' and '.join(CLIP_NAMES)} are held out. KITTI "
        "(Geiger, Lenz and Urtasun 2012; CC BY-NC-SA 3.0) is never trained on."
    )
    report.text(
        "The occlusions are composed: vehicles cut out of the held-out clips move over those "
        "clips' empty road. In each scene a large vehicle wholly hides two that look alike. They "
        "follow each other, or cross, or one stops while the other overtakes, or both turn back. "
        "Each hidden vehicle is one occlusion. It keeps its identity if one id covers it in most "
        "frames of full view before, and in most after; one that is not detected counts as lost. "
        "A cut-out changes size and brightness but not its angle, which makes it easier to "
        "recognise than a real vehicle."
    )


def _spikes(study: Study, report: Report, spikes: Result, back_end: str) -> None:
    name = "RTL" if back_end == "rtl" else "golden model"
    report.text(
        f"On the tiles of a held-out frame the {name} gives {spikes['spikes']:,} spikes. The "
        f"detector's first layer differs from it in {spikes['mismatches']} pooled counts."
    )
    if spikes["mismatches"]:
        study.failures.append(("shipped: spikes", f"the detector's spikes are not the {name}'s"))


def _highway(report: Report, result: Result, scenes: list[Scene]) -> None:
    report.table(
        ("Held-out frames", "AP50"),
        [(name, f"{result[f'ap50_{name}']:.3f}") for name in CLIP_NAMES]
        + [("both", f"{result['ap50']:.3f}")],
    )
    rows = report.raw["occlusions"] = result["occlusions"]

    def kept(tracker: str, *kinds: str) -> str:
        chosen = [row["kept"] for row in rows if row["tracker"] == tracker and row["kind"] in kinds]
        return f"{np.mean(chosen):.1%}"

    count = len(rows) // len(TRACKERS)
    report.text(
        f"Identities kept in {count} composed occlusions, from the same detections. ByteTrack is "
        "that of the trackers library, with its defaults or matched to our memory and threshold."
    )
    report.table(
        ("Tracker", "All", *KINDS),
        [(name, kept(name, *KINDS), *(kept(name, kind) for kind in KINDS)) for name in TRACKERS],
    )
    films = zip(scenes, result["films"], strict=True)
    report.figure(
        filmstrip([_film(scene.kind, scene, film) for scene, film in films]),
        "The first composed scene of each kind.",
    )
    report.claims.append(
        Claim(
            f"With the triplet rule, tracking under occlusion is {PUBLISHED['triplet']} accurate",
            f"by our measure and on our data, not the paper's: {result['kept']:.1%} of vehicles "
            f"keep their identity in {count} composed occlusions",
            Verdict.NOT_TESTABLE,
        )
    )


def _film(name: str, scene: Scene, film: list[Any]) -> tuple[str, Scene, list[Vehicles]]:
    """A row of the filmstrip. `film` has each frame's tracked boxes and ids, as plain lists."""
    tracked = [Vehicles.of(boxes, ids) for boxes, ids in film]
    kept = sum(kept_identities(scene, tracked))
    return f"{name}: {kept} of {len(HIDDEN_IDS)} kept", scene, tracked


def _kitti(report: Report, result: Result) -> None:
    rows = report.raw["kitti"] = result["rows"]
    report.heading("Real tracks: KITTI 0000")
    report.text(
        "The given boxes are KITTI's own less the largely occluded ones, and are scored against "
        "themselves, so only the association counts. The detected ones are scored against all "
        "labels. The detector has only seen traffic from above, and KITTI is filmed from a car."
    )
    report.table(
        ("Boxes", "Tracker", "Identity switches", "IDF1", "HOTA", "MOTA"),
        [
            [row[key] for key in ("boxes", "tracker", "id_switches")]
            + [f"{row[key]:.3f}" for key in ("idf1", "hota", "mota")]
            for row in rows
        ],
    )


def _variants(
    study: Study, report: Report, material: Material, settings: Settings, scenes: list[Scene]
) -> None:
    runs = [{"rule": rule, "seed": seed} for rule in RULES for seed in study.seeds]
    jobs = [_variant_job(study, material, settings.model_copy(update=keys)) for keys in runs]
    outcomes = iter(study.run("variants", jobs, runs))
    scores: dict[str, Scores] = {
        rule: Scores([next(outcomes) for _ in study.seeds]) for rule in RULES
    }
    report.heading("What the rule contributes")
    report.text(
        f"The spiking layer is the detector's only input. It learns with the rule of "
        f"{settings.device}, or without STDP keeps its random kernels; SGD never changes it. For "
        f"one seed all three variants have the same initial weights and the same "
        f"{settings.steps:,} batches, a shorter training than the shipped detector's. Each is "
        f"scored on {material.scenes * len(HIDDEN_IDS)} composed occlusions, and on one in "
        f"{material.frame_stride} of the held-out frames."
    )
    report.table(
        ("First layer", "Identities kept", "AP50", "The paper's accuracy, on its own data"),
        [
            (NAMES[rule], found.mean("kept"), found.mean("ap50"), PUBLISHED[rule])
            for rule, found in scores.items()
        ],
    )
    for other, words in (("none", "no STDP"), ("pair", "the pair rule")):
        kept = scores["triplet"].minus(scores[other], "kept")
        ap50 = scores["triplet"].minus(scores[other], "ap50")
        report.claims.append(
            Claim(
                f"The triplet rule tracks better than {words}: "
                f"{PUBLISHED['triplet']} against {PUBLISHED[other]} (Fig. 6g)",
                f"in identities kept, {advantage(kept)}; in AP50, {advantage(ap50)}",
                Verdict.of(kept.is_positive, kept),
            )
        )
    first_results = {
        NAMES[rule]: found.outcomes[0].result
        for rule, found in scores.items()
        if found.outcomes[0].result
    }
    if not first_results:
        return
    kernels = {name: np.array(result["kernels"]) for name, result in first_results.items()}
    report.figure(
        kernel_figure(kernels),
        "The 16 kernels before STDP (top) and after it, for the first seed, as in Fig. 6c-d. "
        "Each is drawn as the contrast that it prefers: its ON less its OFF weights.",
    )
    shown = KINDS.index("cross")
    films = [
        _film(name, scenes[shown], result["films"][shown]) for name, result in first_results.items()
    ]
    report.figure(
        filmstrip(films),
        "The first crossing, with each variant of the first seed, as in Fig. 6e-f.",
    )


def _variant_job(study: Study, material: Material, settings: Settings) -> Job:
    arguments = {"material": material, "settings": settings}
    # The name follows all that a checkpoint depends on, a device file's content included.
    design = layer_design(settings.rule, settings.device, settings.seed)
    key = Job(experiments.variant_run, arguments | {"design": design}).key[:8]
    folder = study.folder.absolute() / "detectors" / f"{settings.rule}-{settings.seed}-{key}"
    return Job(experiments.variant_run, arguments | {"folder": str(folder)})
