"""The detector file: an .npz of plain arrays and a JSON header. Nothing in it is pickled."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from trispike.model.design.keys import Design
from trispike.model.plan.quantise import quantise
from trispike.model.plan.structure import Axis, Grid
from trispike.support.errors import InputError
from trispike.support.npz_file import has_arrays, read_arrays, read_header, write_arrays
from trispike.support.outputs import Kind
from trispike.support.schema import Section
from trispike.tracking.appearance import LOOK_LENGTH, POOLED_LENGTH
from trispike.tracking.detector import Detector
from trispike.tracking.network import Network, best_processor
from trispike.tracking.settings import Settings
from trispike.tracking.stdp_layer import layer_design

FORMAT_VERSION = 1
MAX_UNPACKED_BYTES = 64 << 20
SHIPPED = Path(__file__).parent / "detector.npz"
DETECTOR_FILE = Kind("a detector file", lambda path: has_arrays(path, "metric"))


class Header(Section):
    format_version: int
    settings: Settings
    design: Design
    data_digest: str
    steps_done: int


class Saved(NamedTuple):
    """What a detector file holds. A checkpoint has the same format."""

    detector: Detector
    data_digest: str
    steps_done: int
    momenta: dict[str, np.ndarray]
    """SGD's, by parameter. Only a checkpoint has them."""

    def write(self, path: Path) -> None:
        header = Header(
            format_version=FORMAT_VERSION,
            settings=self.detector.settings,
            design=self.detector.design,
            data_digest=self.data_digest,
            steps_done=self.steps_done,
        )
        state = self.detector.network.state_dict()
        arrays = {
            "metric": self.detector.metric,
            **{f"network.{name}": tensor.cpu().numpy() for name, tensor in state.items()},
            **{f"momentum.{name}": array for name, array in self.momenta.items()},
        }
        write_arrays(path, DETECTOR_FILE, header, arrays)


def load_detector(path: Path | None = None) -> Detector:
    """Without a path, the one that comes with Trispike."""
    saved = read_saved(path or SHIPPED)
    if saved.momenta:
        raise InputError(f"{path} is the checkpoint of an unfinished training; let it finish")
    return saved.detector


def read_saved(path: Path) -> Saved:
    arrays = read_arrays(path, MAX_UNPACKED_BYTES)
    foreign = InputError(f"{path} is not a detector that `track train` wrote")
    if (metric := arrays.get("metric")) is None:
        raise foreign
    header = read_header(Header, arrays, path, "detector", FORMAT_VERSION, foreign)

    def part(prefix: str) -> dict[str, np.ndarray]:
        names = [name for name in arrays if name.startswith(prefix)]
        return {name.removeprefix(prefix): arrays[name] for name in names}

    damaged = InputError(f"{path} is damaged: its arrays do not fit its header")
    are_numbers = all(
        array.dtype.kind in "fiu" and np.isfinite(array).all() for array in arrays.values()
    )
    if (
        not are_numbers
        or metric.shape != (POOLED_LENGTH + 1, LOOK_LENGTH)
        or _geometry(header.design) != _geometry(layer_design())
    ):
        raise damaged
    network = Network(header.design, header.settings.classes)
    try:
        network.load_state_dict({name: torch.tensor(a) for name, a in part("network.").items()})
    except RuntimeError:
        raise damaged from None
    network.move_to(best_processor()).eval()
    detector = Detector(header.settings, header.design, network, metric.astype(np.float32))
    return Saved(detector, header.data_digest, header.steps_done, part("momentum."))


def _geometry(design: Design) -> tuple[Grid, Axis, Axis]:
    """The first layer's tile and kernels, which the rest of the network is built for."""
    connection = quantise(design).structure.first.connection
    return connection.grid, connection.down, connection.across
