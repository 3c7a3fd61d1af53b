"""The network file: a design and all that it has learnt, as an .npz of plain arrays."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from trispike.model.design import Design
from trispike.model.errors import InputError
from trispike.model.golden import State
from trispike.model.npz_file import has_arrays, read_arrays, read_header, write_arrays
from trispike.model.outputs import Kind
from trispike.model.quantise import quantise
from trispike.model.registers import Block, Window, blocks
from trispike.model.schema import Section

FORMAT_VERSION = 1
IMPORTED = "imported"  # in place of the digest of its data
MAX_UNPACKED_BYTES = 256 << 20
ARRAY_TYPES = {"weights": "<u2", "adaptation": "<u4", "readout": "<u2", "votes": "<i8"}
NETWORK_FILE = Kind("a network file", lambda path: has_arrays(path, *ARRAY_TYPES))


class History(Section):
    """What the network is trained on, and how far that has come."""

    class_names: tuple[str, ...]
    is_subset: bool
    """The classes were picked from more."""
    source_digest: str
    start_digest: str = ""
    """Of the network whose STDP layer it started from."""
    samples: int = Field(ge=1)
    presented: int = Field(default=0, ge=0)
    # Counted over the last half of the last pass, to notice a collapse.
    watched: int = 0
    correct: int = 0
    silent: int = 0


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
    def state_digest(self) -> str:
        return hashlib.sha256(b"".join(a.tobytes() for a in self._arrays().values())).hexdigest()

    @property
    def pass_lengths(self) -> list[int]:
        """STDP's passes, then the read-out's."""
        training, samples = self.design.training, self.history.samples
        stdp_samples = min(training.stdp_samples or samples, samples)
        stdp_samples *= self.design.network.neurons > 0
        return [stdp_samples] * training.epochs + [samples] * training.readout_epochs

    @property
    def presentations(self) -> int:
        """Of the whole training."""
        return sum(self.pass_lengths)

    def check_finished(self) -> None:
        if self.history.presented < self.presentations:
            raise InputError(
                "this is the checkpoint of an unfinished run; repeat its train command"
            )

    def save(self, path: str | Path) -> None:
        header = Header(
            format_version=FORMAT_VERSION,
            design=self.design,
            history=self.history,
            state_digest=self.state_digest,
        )
        write_arrays(Path(path), NETWORK_FILE, header, self._arrays())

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
    network = Network(header.design, state, arrays["votes"].astype(np.int64), header.history)
    if network.state_digest != header.state_digest:
        raise InputError(f"{path} is damaged: its state does not match its digest")
    return network
