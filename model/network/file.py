"""The network file: a design and all that it has learnt, as an .npz of plain arrays."""

import hashlib
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from trispike.model.design.keys import Design
from trispike.model.network.golden import State
from trispike.model.network.scale import Scale
from trispike.model.plan.quantise import quantise
from trispike.model.plan.registers import Block, Window, blocks
from trispike.support.errors import InputError
from trispike.support.npz_file import has_arrays, read_arrays, read_header, write_arrays
from trispike.support.outputs import Kind
from trispike.support.schema import Section

FORMAT_VERSION = 2
IMPORTED = "imported"  # in place of the digest of its data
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
    """Of the network that it started from."""
    scale: Scale | None = None
    """An imported network has none, nor has one from a file in format 1."""
    record: bytes = Field(default=b"", exclude=True, repr=False)
    """A fingerprint of each sample that has trained it, or a network that it started from."""
    unrecorded: Unrecorded | None = None
    keeps_layer: bool = False
    """This training leaves out STDP's passes."""
    rate_share: float = Field(default=1, gt=0, le=1)
    """Of `readout.rate`, in this training."""
    samples: int = Field(ge=1)
    presented: int = Field(default=0, ge=0)
    # Counted over the last half of the last pass, to notice a collapse.
    watched: int = 0
    correct: int = 0
    silent: int = 0

    @property
    def fingerprints(self) -> NDArray[np.int32]:
        return np.frombuffer(self.record, FINGERPRINT_TYPE).reshape(-1, FINGERPRINT_WORDS)

    @property
    def is_format_1(self) -> bool:
        return self.unrecorded is not None and self.scale is None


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
    def state_digest(self) -> str:
        return hashlib.sha256(b"".join(a.tobytes() for a in self._arrays().values())).hexdigest()

    @property
    def pass_lengths(self) -> list[int]:
        """STDP's passes, then the read-out's."""
        training, samples = self.design.training, self.history.samples
        stdp_samples = min(training.stdp_samples or samples, samples)
        if not self.design.network.neurons or self.history.keeps_layer:
            stdp_samples = 0
        return [stdp_samples] * training.epochs + [samples] * training.readout_epochs

    @property
    def presentations(self) -> int:
        """Of the whole training."""
        return sum(self.pass_lengths)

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
        arrays = self._arrays() | {"fingerprints": self.history.fingerprints}
        write_arrays(Path(path), NETWORK_FILE, header, arrays)

    def _arrays(self) -> dict[str, NDArray[np.integer]]:
        arrays = self.state._asdict() | {"votes": self.votes}
        return {name: arrays[name].astype(dtype) for name, dtype in ARRAY_TYPES.items()}


def load_network(path: str | Path) -> Network:
    arrays = read_arrays(Path(path), MAX_UNPACKED_BYTES)
    foreign = InputError(f"{path} is not a Trispike network file: it has no valid header")
    header = read_header(Header, arrays, path, "network", FORMAT_VERSION, foreign)
    memories = blocks(quantise(header.design).structure)
    for name, dtype in ARRAY_TYPES.items():
        window = Window.READOUT if name == "votes" else Window[name.upper()]
        block = memories.get(window, Block(header.design.network.inputs, 0, 0, "No STDP layer"))
        shape = (block.columns,) if name == "adaptation" else (block.rows, block.columns)
        array = arrays.get(name)
        if array is None or array.shape != shape or array.dtype != dtype:
            raise InputError(f"{path} is damaged: its {name} are missing or do not fit its design")
        if name != "votes" and int(array.max(initial=0)) >> block.bits:
            raise InputError(f"{path} is damaged: its {name} exceed {block.bits} bits")
    state = State(*(np.array(arrays[name], ARRAY_TYPES[name]) for name in State._fields))
    if header.format_version == 1:
        history = _from_format_1(header.history)
    else:
        history = _with_record(header.history, arrays.get("fingerprints"), path)
    network = Network(header.design, state, arrays["votes"].astype(np.int64), history)
    if network.state_digest != header.state_digest:
        raise InputError(f"{path} is damaged: its state does not match its digest")
    return network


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
