"""Checks a design's Verilog against the golden model under cocotb."""

from collections.abc import Sequence
from pathlib import Path

from trispike.flow.comparison_samples import comparison_samples
from trispike.flow.generate import system_verilog
from trispike.flow.handover.naming import with_default_top
from trispike.model.design.keys import Design
from trispike.model.network.state import State, initial_state
from trispike.model.plan.quantise import quantise
from trispike.sim.cocotb_run import WAVEFORM
from trispike.sim.compare import Comparison, compare
from trispike.sim.simulators import check_can_simulate
from trispike.support.cache import cache_folder
from trispike.support.errors import InputError
from trispike.support.outputs import check_output, free_path

MAX_VERILOG_BYTES = 256 << 20
MAX_SAMPLES = 100_000


def verify(
    design: Design,
    data: str | Path | None = None,
    *,
    samples: int = 20,
    classes: Sequence[str] = (),
    verilog: str | Path | None = None,
    state: State | None = None,
    folder: str | Path | None = None,
    keep_waveform: bool = False,
) -> Comparison:
    """Runs the samples through the Verilog and the model, and compares all that they do.

    Learning is on, but for every fourth sample: inference takes another path through the RTL.

    On a difference a waveform goes into `folder`, or else into the user's cache. With
    `keep_waveform`, a run without one leaves that of its first sample there.
    """
    check_can_simulate()
    if not 1 <= samples <= MAX_SAMPLES:
        raise InputError(f"verify takes from 1 to {MAX_SAMPLES} samples, not {samples}")
    presented = comparison_samples(design, samples, data, classes)
    text = with_default_top(_read(Path(verilog))) if verilog else system_verilog(design)
    plan = quantise(design)
    name = "verify.vcd" if keep_waveform else "mismatch.vcd"
    waveform = free_path(Path(folder or cache_folder("verify"), name), WAVEFORM)
    if keep_waveform:
        check_output(waveform, WAVEFORM)
    state = state or initial_state(design, plan.structure)
    return compare(text, plan, state, presented, waveform, keep_waveform)


def _read(path: Path) -> str:
    try:
        if path.stat().st_size > MAX_VERILOG_BYTES:
            raise InputError(f"{path}: larger than the limit of {MAX_VERILOG_BYTES >> 20} MB")
        return path.read_text(encoding="utf-8-sig", errors="replace")
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
