"""The network file: a design and all that it has learnt, as an .npz of plain arrays."""

import hashlib
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from trispike.model.design.faults import with_identical_cells
from trispike.model.design.keys import Design
from trispike.model.design.layers import design_is_gated, hidden_layers
from trispike.model.network.scale import Scale, SignalScale
from trispike.model.network.state import LayerState, State
from trispike.model.plan.memory_map import LEARNT, layer_blocks, name_in_map
from trispike.model.plan.quantise import quantise
from trispike.model.plan.structure import LayerShape
from trispike.support.errors import InputError
from trispike.support.npz_file import has_arrays, read_arrays, read_header, write_arrays
from trispike.support.outputs import Kind
from trispike.support.schema import Section

FORMAT_VERSION = 2
IMPORTED = "imported"  # the `source_digest` of a network that was trained elsewhere
MAX_UNPACKED_BYTES = 512 << 20
FINGERPRINT_TYPE, FINGERPRINT_WORDS = "<i4", 16
MAX_RECORDED = 4_000_000  # samples
ARRAY_TYPES = {"weights": "<u2", "adaptation": "<u4", "readout": "<u2", "votes": "<i8"}
NETWORK_FILE = Kind("a network file", lambda path: has_arrays(path, *ARRAY_TYPES))


class Unrecorded(Section):
    """All that a file in format 1 says of the samples that trained it."""

    source_digest: str
    samples: int = Field(ge=1)
    picked_classes: tuple[str, ...]


class History(Section):
    """What the network is trained on, and how far that has come."""

    class_names: tuple[str, ...]
    is_subset: bool
    """The classes were picked from more."""
    source_digest: str
    start_digest: str = ""
    """The digest of the network that this training started from."""
    scale: Scale | None = None
    """An imported network has none, nor has one from a file in format 1."""
    signal_scale: SignalScale | None = None
    """Only a network that takes readings has one."""
    record: bytes = Field(default=b"", exclude=True, repr=False)
    """A fingerprint of each sample that has trained it, or a network that it started from."""
    unrecorded: Unrecorded | None = None
    examples: bytes = Field(default=b"", exclude=True, repr=False)
    """Some samples of each class, packed, which it rehearses when it goes on learning."""
    keeps_layer: bool = False
    """This training leaves out STDP's passes."""
    rate_share: float = Field(default=1, gt=0, le=1)
    """The share of `readout.rate` at which this training learns."""
    samples: int = Field(ge=1)
    rehearsed: int = Field(default=0, ge=0)
    """What each pass has beyond the samples: kept examples, and repeats."""
    presented: int = Field(default=0, ge=0)
    # Counted over the last half of the last pass, to notice a collapse.
    watched: int = 0
    correct: int = 0
    silent: int = 0

    @property
    def fingerprints(self) -> NDArray[np.int32]:
        return np.frombuffer(self.record, FINGERPRINT_TYPE).reshape(-1, FINGERPRINT_WORDS)

    @property
    def pass_length(self) -> int:
        return self.samples + self.rehearsed

    @property
    def is_format_1(self) -> bool:
        return self.unrecorded is not None and self.scale is None


class Pass(NamedTuple):
    layer: int | None
    """The hidden layer that learns in it, or the first gated one; None for the read-out alone."""
    samples: int


class Header(Section):
    format_version: int
    design: Design
    history: History
    state_digest: str


@dataclass(frozen=True)
class Network:
    design: Design
    state: State
    votes: NDArray[np.int64]
    """Spikes by [neuron or feature, class] in the read-out's last pass."""
    history: History

    @property
    def scale(self) -> Scale | None:
        return self.history.scale

    @property
    def signal_scale(self) -> SignalScale | None:
        return self.history.signal_scale

    @property
    def state_digest(self) -> str:
        return hashlib.sha256(b"".join(a.tobytes() for a in self._arrays().values())).hexdigest()

    @property
    def passes(self) -> list["Pass"]:
        """The passes of STDP for each layer that has a rule, and then those of the read-out."""
        training, samples = self.design.training, self.history.pass_length
        stdp_samples = min(training.stdp_samples or samples, samples)
        layers = enumerate(hidden_layers(self.design))
        learners = [number for number, layer in layers if layer.rule.kind != "none"]
        if design_is_gated(self.design):  # those layers learn together
            learners = learners[:1]
        if not learners or self.history.keeps_layer:
            stdp_samples = 0
        # A pass's place chooses its order, so those that are left out keep theirs.
        stdp = [
            Pass(layer, stdp_samples) for layer in learners or [0] for _ in range(training.epochs)
        ]
        return stdp + [Pass(None, samples)] * training.readout_epochs

    @property
    def presentations(self) -> int:
        """How many samples the whole training presents."""
        return sum(each.samples for each in self.passes)

    @property
    def is_finished(self) -> bool:
        return self.history.presented >= self.presentations

    def check_finished(self) -> None:
        if not self.is_finished:
            raise InputError(
                "this is the checkpoint of an unfinished run; repeat its train command"
            )

    def rescheduled(self, design: Design) -> "Network":
        """A finished network, whose next training follows the [training] table of `design`."""
        self.check_finished()
        network = replace(self, design=design)
        history = self.history.model_copy(update={"presented": network.presentations})
        return replace(network, history=history)

    def save(self, path: str | Path) -> None:
        header = Header(
            format_version=FORMAT_VERSION,
            design=self.design,
            history=self.history,
            state_digest=self.state_digest,
        )
        arrays: dict[str, np.ndarray] = self._arrays() | {
            "fingerprints": self.history.fingerprints,
            "examples": np.frombuffer(self.history.examples, np.uint8),
        }
        write_arrays(Path(path), NETWORK_FILE, header, arrays)

    def _arrays(self) -> dict[str, NDArray[np.integer]]:
        arrays = self.state._asdict() | {"votes": self.votes}
        typed = {name: arrays[name].astype(dtype) for name, dtype in ARRAY_TYPES.items()}
        for number, layer in enumerate(self.state.deeper, 1):
            for field, array in layer._asdict().items():
                typed[f"layer{number}_{field}"] = array.astype(ARRAY_TYPES[field])
        return typed


def load_network(path: str | Path) -> Network:
    arrays = read_arrays(Path(path), MAX_UNPACKED_BYTES)
    foreign = InputError(f"{path} is not a Trispike network file: it has no valid header")
    header = read_header(Header, arrays, path, "network", FORMAT_VERSION, foreign)
    design = header.design
    if "faults" not in design.model_fields_set:  # it was trained before cells could differ
        design = with_identical_cells(design)
    structure = quantise(design).structure
    state = State.of([_layer_state(layer, arrays, path) for layer in structure.layers])
    votes = _checked(arrays, "votes", "votes", state.readout.shape, path)
    if header.format_version == 1:
        history = _from_format_1(header.history)
    else:
        history = _with_record(header.history, arrays.get("fingerprints"), path)
    if "examples" in arrays:
        history = history.model_copy(update={"examples": arrays["examples"].tobytes()})
    network = Network(design, state, votes, history)
    if network.state_digest != header.state_digest:
        raise InputError(f"{path} is damaged: its state does not match its digest")
    return network


def _layer_state(layer: LayerShape, arrays: dict[str, np.ndarray], path: str | Path) -> LayerState:
    learnt = {}
    for field, block in layer_blocks(layer).items():
        if field in LEARNT:
            name = name_in_map(layer, field)
            shape = (block.rows, block.columns) if field == "weights" else (block.columns,)
            learnt[field] = _checked(arrays, name, field, shape, path)
            bits = layer.synapse.state_bits if field == "weights" else block.bits
            if int(learnt[field].max()) >> bits:
                raise InputError(f"{path} is damaged: its {name} exceed {bits} bits")
    return LayerState(**learnt)


def _checked(
    arrays: dict[str, np.ndarray], name: str, kind: str, shape: tuple[int, ...], path: str | Path
) -> np.ndarray:
    array = arrays.get(name)
    if array is None or array.shape != shape or array.dtype != ARRAY_TYPES[kind]:
        raise InputError(f"{path} is damaged: its {name} are missing or do not fit its design")
    return np.array(array)


def _with_record(history: History, rows: np.ndarray | None, path: str | Path) -> History:
    if rows is None or rows.shape[1:] != (FINGERPRINT_WORDS,) or rows.dtype != FINGERPRINT_TYPE:
        raise InputError(f"{path} is damaged: the fingerprints of its samples are missing")
    return history.model_copy(update={"record": rows.tobytes()})


def _from_format_1(history: History) -> History:
    unrecorded = Unrecorded(
        source_digest=history.source_digest,
        samples=history.samples,
        picked_classes=history.class_names if history.is_subset else (),
    )
    return history.model_copy(update={"unrecorded": unrecorded})
