"""Runs the benchmarks' parts, and keeps each one's figures as it ends."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple

from trispike.datasets.sources import Loaded, loaded
from trispike.datasets.splits import training_set
from trispike.flow.evaluate import evaluate
from trispike.model.design.file import load_design, with_hardware, with_keys
from trispike.model.design.keys import Design
from trispike.model.network.file import Network, load_network
from trispike.sim.simulators import check_can_simulate
from trispike.studies.benchmarks import brian, commands, cores, spiker, spiker_vhdl, trust
from trispike.studies.benchmarks.ethernet import ethernet_figures, on_ethernet
from trispike.support.errors import InputError, suggest
from trispike.support.outputs import Kind, check_output, write_text
from trispike.support.progress import Progress, no_progress

DENSE, ICE = "mnist-650", "mnist-ice"
PRESETS = (DENSE, "mnist-conv", ICE)
OWN = "network"  # in place of a preset: the user's network file
# Published, from each paper's abstract: accuracy on MNIST, and microseconds an image.
PEERS = {
    "TripleBrain 2022": {"accuracy": 0.951, "inference_us": 370, "learning_us": 740},
    "He et al. 2022": {"accuracy": 0.93, "inference_us": 33_000, "learning_us": 44_000},
    "Spiker+": {"accuracy": 0.9385, "inference_us": 780},
}
# Slow parts take only one in this many of `--images`.
ICE_ONE_IN = 20  # with its few lanes, an image takes long to simulate
GATES_ONE_IN = 100  # and longer still in its netlist
SCALING_ONE_IN = 20
FIGURES = Kind("a benchmark's figures")
Figures = dict[str, Any]


@dataclass
class Run:
    """What the parts share. A `subject` names what is measured: a preset, or `OWN`."""

    data_name: str
    folder: Path
    images: int
    limit: int | None
    hardware: Mapping[str, Any]
    own_path: Path | None
    progress: Progress

    @cached_property
    def data(self) -> Loaded:
        return loaded(self.data_name, self.design(OWN if self.own_path else DENSE))

    def design(self, subject: str) -> Design:
        design = load_network(self.path(OWN)).design if subject == OWN else load_design(subject)
        return with_hardware(design, self.hardware)

    def path(self, subject: str) -> Path:
        return self.own_path or self.folder / f"{subject}.npz"

    def network(self, subject: str) -> Network:
        design, path = self.design(subject), self.path(subject)
        if subject == OWN:
            return replace(load_network(path), design=design)
        return cores.trained(design, self.data, path, self.limit, self.progress)

    def fewer_images(self, one_in: int) -> int:
        return max(1, self.images // one_in)


def _core(subject: str, run: Run) -> Figures:
    images = run.fewer_images(ICE_ONE_IN) if subject == ICE else run.images
    return cores.core_figures(run.network(subject), run.data, images, run.progress)


def _untrained(preset: str, run: Run) -> Figures:
    design = with_keys(run.design(preset), {"training.epochs": 0})
    path = run.path(f"untrained-{preset}")
    network = cores.trained(design, run.data, path, run.limit, run.progress)
    return {"untrained_accuracy": evaluate(network, run.data).accuracy}


def _ethernet(subject: str, run: Run) -> Figures:
    return ethernet_figures(run.network(subject), run.data, run.images, run.progress)


def _threads(subject: str, run: Run) -> Figures:
    return commands.core_gain_figures(run.network(subject), run.path(subject), run.data)


def _build(preset: str, run: Run) -> Figures:
    return cores.build_figures(run.design(preset), run.folder / preset)


def _commands(size: str, _: Run) -> Figures:
    return commands.command_figures(commands.TASKS[size])


def _scaling(run: Run) -> Figures:
    images = run.fewer_images(SCALING_ONE_IN)
    picture = run.folder / "scaling.png"
    return cores.scaling_figures(run.network(DENSE), run.data, images, picture)


def _model(run: Run) -> Figures:
    design = run.design(DENSE)
    lessons, _ = training_set(run.data, design, limit=run.images)
    return brian.model_speed(design, lessons.pixels)


def _spiker(run: Run) -> Figures:
    return spiker.spiker_figures(run.data, run.images, run.limit, run.hardware)


def _gates(run: Run) -> Figures:
    return trust.gate_figures(run.network(ICE), run.data, run.fewer_images(GATES_ONE_IN))


def _faulty_link(run: Run) -> Figures:
    return trust.faulty_link_figures(run.design(DENSE), run.data, run.images, run.progress)


def _faulty_ethernet(run: Run) -> Figures:
    design = on_ethernet(run.design(DENSE))
    return trust.faulty_ethernet_figures(design, run.data, run.images, run.progress)


class Part(NamedTuple):
    measure: Callable[[Run], Figures]
    checks: tuple[Callable[[], None], ...] = (check_can_simulate,)
    """Each refuses if something that the part needs is missing."""
    only_if_named: bool = False


def _parts_of(subject: str) -> dict[str, Part]:
    parts = {
        subject: Part(partial(_core, subject)),
        f"ethernet-{subject}": Part(partial(_ethernet, subject)),
        f"threads-{subject}": Part(partial(_threads, subject), checks=()),
    }
    if subject == ICE:  # its board has no Ethernet
        del parts[f"ethernet-{subject}"]
    if subject != OWN:
        parts[f"untrained-{subject}"] = Part(partial(_untrained, subject), checks=())
        parts[f"build-{subject}"] = Part(partial(_build, subject), checks=())
    return parts


PARTS = {
    **{name: part for preset in PRESETS for name, part in _parts_of(preset).items()},
    **{f"commands-{size}": Part(partial(_commands, size)) for size in commands.TASKS},
    "scaling": Part(_scaling),
    "model": Part(_model, checks=(brian.check_can_run,)),
    # Few computers have GHDL, and the other parts should not wait for it.
    "spiker": Part(_spiker, (check_can_simulate, spiker_vhdl.check_can_run), only_if_named=True),
    "gates": Part(_gates),
    "faulty-link": Part(_faulty_link),
    "faulty-ethernet": Part(_faulty_ethernet),
}


def run_benchmarks(
    data: str,
    folder: Path,
    parts: Sequence[str] = (),
    images: int = 1000,
    limit: int | None = None,
    progress: Progress = no_progress,
    *,
    hardware: Mapping[str, Any] | None = None,
    network: Path | None = None,
) -> dict[str, Figures]:
    """With a `network`, the parts are that file's and not the presets'."""
    offered = _parts_of(OWN) if network else PARTS
    parts = parts or [name for name, part in offered.items() if not part.only_if_named]
    run = Run(data, folder, images, limit, hardware or {}, network, progress)
    run.design(OWN if network else DENSE)  # refuses a bad file or key before any work
    if network and limit:
        raise InputError("--limit is for training the presets; --images says how many are timed")
    for part in parts:
        if part not in offered:
            raise InputError(f"no benchmark named {part}; {suggest(part, offered)}")
        for check in offered[part].checks:
            check()
        if part == "scaling":
            check_output(folder / "scaling.png", cores.SCALING_PICTURE)
        check_output(folder / f"{part}.json", FIGURES)
    figures = {}
    for part in parts:
        progress(part, 0, 1)
        figures[part] = offered[part].measure(run)
        write_text(folder / f"{part}.json", FIGURES, json.dumps(figures[part], indent=1) + "\n")
    if not network:
        figures |= {name: dict(published) for name, published in PEERS.items()}
    return figures
