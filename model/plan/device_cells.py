"""Turns the faults of a device's cells into tables.

A synapse's place and the seed give it a random word, which makes it one of 256 *kinds* of cell. The
kinds lie at even quantiles of each of the device's spreads.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from trispike.model.design.faults import cell_seed, device_in_effect, holds_weights, off_share
from trispike.model.design.keys import Design
from trispike.model.devices.cells import (
    DRAWS,
    Traits,
    kept_share,
    own_curves,
    resting_conductance,
    retention_of,
    traits_of,
)
from trispike.model.devices.device import Device
from trispike.model.devices.pulses import pulse_response
from trispike.model.plan.device_rule import timing_of
from trispike.model.plan.device_synapses import burst_of, cycle_spread
from trispike.model.plan.structure import (
    BELL_STD,
    CURVE_KIND_BITS,
    FACTOR_BITS,
    FACTOR_FRACTION_BITS,
    GAIN_BITS,
    GAIN_FRACTION_BITS,
    KIND_BITS,
    NOISE_FRACTION_BITS,
    NOISE_READS_BITS,
    STUCK_BITS,
    SynapseShape,
)
from trispike.support.errors import InputError

FINEST_READ_BITS = 8  # a weight is read to 1/256 of the range, or to a level if that is finer
MOST_READ_BITS, MOST_WEIGHT_BITS = 16, 12
MOST_SPARE_BITS = 5  # so that a weight stops at 16 ranges either way
# For each draw, an odd stride through the quantiles, chosen so that no two go together.
STRIDES = (1, 9, 21, 29, 49)


class DeviceCells(NamedTuple):
    shape: SynapseShape
    registers: dict[str, int]
    tables: dict[str, NDArray[np.int64]]


class Lines(NamedTuple):
    """A kind of cell reads as `gain` * its level + `offset`, in nominal ranges."""

    gain: np.ndarray
    offset: np.ndarray


def device_cells(design: Design, table: str, plain: SynapseShape, learns: bool) -> DeviceCells:
    """The cells of the "synapse" or "readout" table. `plain` is their shape if all are alike."""
    if not holds_weights(design, table):
        return DeviceCells(plain, {}, {})
    device = device_in_effect(design)
    traits = kinds_of(device)
    cells = DeviceCells(plain, {"cell_seed": cell_seed(design)}, {})
    if learns:
        cells = _with_own_steps(cells, device, traits)
    if learns and table == "synapse":
        cells = _with_own_pace(cells, design, traits)
    lines, errors = lines_of(design), device.errors
    differ = (lines.gain != 1).any() or lines.offset.any()
    if differ or errors.read_noise or errors.stuck_off or errors.stuck_on or not learns:
        if plain.weight_bits > MOST_WEIGHT_BITS:
            raise InputError(
                f"{table}.weight_bits is at most {MOST_WEIGHT_BITS} with the faults of "
                f"{design.device.name}"
            )
        cells = _with_own_weights(cells, device, lines, off_share(design))
    return cells


def kinds_of(device: Device) -> Traits:
    return traits_of(device, _normals())


@lru_cache(maxsize=1)
def _normals() -> NDArray[np.float64]:
    """Standard normal numbers as [draw, kind].

    The first draw is the cell's size. The others repeat, as only a kind's low bits choose them.
    """
    from scipy.special import ndtri

    kinds, normals = np.arange(1 << KIND_BITS), []
    for draw in range(DRAWS):
        count = 1 << (CURVE_KIND_BITS if draw else KIND_BITS)
        quantiles = ndtri((np.arange(count) + 0.5) / count)
        normals.append((quantiles / quantiles.std())[kinds * STRIDES[draw] % count])
    return np.array(normals)


def lines_of(design: Design) -> Lines:
    """Each kind's line at the design's age, after the nominal lowest conductance is subtracted."""
    device, off, faults = device_in_effect(design), off_share(design), design.faults
    traits, retention = kinds_of(device), retention_of(device)
    lowest, gain = off * traits.off, traits.range
    if retention and faults.retention and faults.age_s:
        channels = device.pulses.channels if device.pulses else 1
        rest = resting_conductance(retention, channels, lowest, gain)
        kept = kept_share(retention, faults.age_s, traits.time_constant)
        lowest, gain = rest + (lowest - rest) * kept, gain * kept
    return Lines(gain, lowest - off)


def _with_own_weights(cells: DeviceCells, device: Device, lines: Lines, off: float) -> DeviceCells:
    shape, errors = cells.shape, device.errors
    fraction_bits = max(0, FINEST_READ_BITS - shape.weight_bits)
    span = ((1 << shape.weight_bits) - 1) << fraction_bits
    range_bits = shape.weight_bits + fraction_bits
    zero_level = 1 << (range_bits - 1) if shape.signed else 0
    offsets = lines.offset * span - zero_level
    noise_std = errors.read_noise * (1 + off) * span

    furthest = max(abs(offsets).max(), abs(offsets + lines.gain * span).max(), span, 4 * noise_std)
    read_bits = min(int(furthest).bit_length() + 1, range_bits + MOST_SPARE_BITS, MOST_READ_BITS)
    shape = shape._replace(
        fraction_bits=fraction_bits, spare_bits=read_bits - range_bits, has_noise=noise_std > 0
    )

    gains = _rounded(lines.gain * 2**GAIN_FRACTION_BITS, 0, 1 << GAIN_BITS)
    half = 1 << (MOST_READ_BITS - 1)
    twos_complements = _rounded(offsets, -half, half) & (2 * half - 1)
    tables = {"lines": (twos_complements << GAIN_BITS) | gains}
    if shape.has_noise:
        stds = noise_std * np.sqrt(np.arange(1 << NOISE_READS_BITS))
        sizes = stds / BELL_STD * 2**NOISE_FRACTION_BITS
        tables["noises"] = _rounded(sizes, 0, 1 << shape.noise_bits)
    stuck = {
        "stuck_off": round(errors.stuck_off * 2**STUCK_BITS),
        "stuck_on": round(errors.stuck_on * 2**STUCK_BITS),
    }
    return DeviceCells(shape, cells.registers | stuck, cells.tables | tables)


def _with_own_steps(cells: DeviceCells, device: Device, traits: Traits) -> DeviceCells:
    shape, registers, spread = cells.shape, cells.registers, device.variation
    if shape.channels:
        if not (spread.step or spread.nonlinearity):
            return cells
        ratios = _step_ratios(device, shape)
        if (_factors(ratios) == 1 << FACTOR_FRACTION_BITS).all():
            return cells
    elif spread.cycle or (traits.step != 1).any():
        ratios = np.repeat(traits.step[: 1 << CURVE_KIND_BITS], 2)
        registers = registers | {"cycle_spread": cycle_spread(spread.cycle, burst=1)}
    else:
        return cells
    tables = cells.tables | {"ratios": _factors(ratios).ravel()}
    return DeviceCells(shape._replace(has_own_steps=True), registers, tables)


@lru_cache(maxsize=8)
def _step_ratios(device: Device, shape: SynapseShape) -> NDArray[np.float64]:
    """[kind, up, segment]: a cell's step over the nominal one, in each part of the range."""
    nominal = pulse_response(device)
    assert nominal is not None
    traits = Traits(*(each[: 1 << CURVE_KIND_BITS, None, None] for each in kinds_of(device)))
    levels = np.linspace(0, 1, 1 << min(shape.weight_bits, FINEST_READ_BITS))
    pulses = np.array([[-1], [1]]) * burst_of(nominal)

    def by_segment(after: np.ndarray) -> np.ndarray:
        steps = abs(after - levels)
        return steps.reshape(*steps.shape[:-1], 1 << shape.segment_bits, -1).sum(axis=-1)

    usual = by_segment(nominal.after(levels, pulses))
    own = by_segment(own_curves(nominal, traits).after(levels, pulses * traits.step))
    return np.divide(own, usual, out=np.ones_like(own), where=usual > 0)


def _with_own_pace(cells: DeviceCells, design: Design, traits: Traits) -> DeviceCells:
    if timing_of(design) is None or (traits.time_constant == 1).all():
        return cells
    if design.device.rule == "trace":
        raise InputError(
            f"the synapses of {design.device.name} have their own time constants, which shared "
            'traces cannot give; set device.rule = "table" or device.variation.time_constant = 0'
        )
    paces = _factors(1 / traits.time_constant[: 1 << CURVE_KIND_BITS])
    shape = cells.shape._replace(has_own_pace=True)
    return DeviceCells(shape, cells.registers, cells.tables | {"paces": paces})


def _factors(values: np.ndarray) -> NDArray[np.int64]:
    return _rounded(values * 2**FACTOR_FRACTION_BITS, 1, 1 << FACTOR_BITS)


def _rounded(values: np.ndarray, lowest: int, beyond: int) -> NDArray[np.int64]:
    return np.clip(np.rint(values), lowest, beyond - 1).astype(np.int64)
