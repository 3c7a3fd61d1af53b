"""What fixes the Verilog: sizes, widths and options. Every derived width is computed here.

These are named tuples of integers so that the compiled model can take them as they are.
"""

from typing import NamedTuple

STEP_BITS = 24
LAST_STEP = (1 << STEP_BITS) - 2  # one short, so that a neuron's spike count fits the same width
SAMPLE_BITS = 28
PIXEL_BITS = 8
CHANCE_BITS = 16  # fraction bits of an input's chance to spike in one step
RATE_FRACTION_BITS = 8  # of the spikes asked for per step

REQUEST_FRACTION_BITS = 12  # a request counts in these fractions of one weight level
ADAPTATION_BITS = 32
THRESHOLD_RANGE_BITS = 10  # thresholds reach 2**10 weight ranges
DECAY_BITS = 16  # fraction bits of the leak, the adaptation's decay and the normalisation
LEAK_FRACTION_BITS = 8  # a leaky membrane needs finer steps than the weights have
SLOPE_FRACTION_BITS = 4  # of the normalisation's slope

BURST_BITS = 4  # one update gives a device at most 2**4 - 1 bursts of pulses
DELTA_FRACTION_BITS = 8  # of a level, in a device's update table
SPREAD_BITS = 8  # fraction bits of the cycle-to-cycle spread


def index_bits(count: int) -> int:
    """The width of an index below `count`; at least one bit."""
    return max(1, (count - 1).bit_length())


class SynapseShape(NamedTuple):
    weight_bits: int
    signed: bool
    channels: int
    """0 for the ideal linear synapse, 1 for a device, 2 for a two-channel device."""

    @property
    def state_bits(self) -> int:
        return self.weight_bits * max(1, self.channels)

    @property
    def amplitude_bits(self) -> int:
        """Holds any request smaller than the weight range."""
        return self.weight_bits + REQUEST_FRACTION_BITS

    @property
    def delta_bits(self) -> int:
        return self.weight_bits + DELTA_FRACTION_BITS

    @property
    def delta_count(self) -> int:
        return 2 << (BURST_BITS + self.weight_bits) if self.channels else 0


class RuleShape(NamedTuple):
    table_steps: int
    fraction_bits: int
    trace_bits: int
    interval_bits: int
    """Width of each interval in the table rule; 0 for the trace rule."""

    @classmethod
    def of(cls, table_steps: int, fraction_bits: int, interval_steps: int = 0) -> "RuleShape":
        if interval_steps:
            # Its traces only mark that there was a spike.
            return cls(table_steps, fraction_bits, 1, index_bits(interval_steps))
        # A trace stays below its time constant plus one, which is under half the table.
        return cls(table_steps, fraction_bits, fraction_bits + index_bits(table_steps) - 1, 0)


class NeuronShape(NamedTuple):
    leaky: bool
    refractory: bool
    winner_takes_all: bool
    fraction_bits: int
    threshold_bits: int

    @classmethod
    def of(cls, weight_bits: int, leaky: bool, refractory: bool, winner: bool) -> "NeuronShape":
        fraction_bits = LEAK_FRACTION_BITS if leaky else 0
        threshold_bits = min(ADAPTATION_BITS, THRESHOLD_RANGE_BITS + weight_bits + fraction_bits)
        fraction_bits = threshold_bits - THRESHOLD_RANGE_BITS - weight_bits
        return cls(leaky, refractory, winner, fraction_bits, threshold_bits)


class ConvShape(NamedTuple):
    """All zero for a dense layer."""

    height: int = 0
    width: int = 0
    channels: int = 0
    kernel: int = 0
    stride: int = 0
    pool: int = 0
    steps: int = 0

    @property
    def pixels(self) -> int:
        return self.height * self.width * self.channels

    @property
    def rows(self) -> int:
        return (self.height - self.kernel) // self.stride + 1

    @property
    def columns(self) -> int:
        return (self.width - self.kernel) // self.stride + 1

    @property
    def positions(self) -> int:
        return self.rows * self.columns


DENSE = ConvShape()


class Structure(NamedTuple):
    """Everything structural but the lanes, on which no result depends."""

    inputs: int
    """Of one neuron: every pixel, or a kernel's patch."""
    neurons: int
    classes: int
    neuron: NeuronShape
    rule: RuleShape
    synapse: SynapseShape
    readout: SynapseShape
    squares_bits: int
    """Holds one neuron's sum of squared weights."""
    conv: ConvShape

    @classmethod
    def of(
        cls,
        sizes: tuple[int, int, int],
        neuron: NeuronShape,
        rule: RuleShape,
        synapse: SynapseShape,
        readout: SynapseShape,
        conv: ConvShape = DENSE,
    ) -> "Structure":
        squares_bits = 2 * synapse.weight_bits + index_bits(sizes[0])
        return cls(*sizes, neuron, rule, synapse, readout, squares_bits, conv)

    @property
    def is_conv(self) -> bool:
        return self.conv.kernel > 0

    @property
    def pixels(self) -> int:
        """What the host addresses."""
        return self.conv.pixels or self.inputs

    @property
    def features(self) -> int:
        """What the read-out weighs. With no neurons, that is the inputs."""
        cells = self.conv.positions // self.conv.pool**2 if self.is_conv else 1
        return self.neurons * cells or self.inputs

    @property
    def drive_limit(self) -> int:
        """Bounds the summed weights of a step or a position: an input spikes once a step."""
        return self.inputs * max(1, self.conv.steps) << self.synapse.weight_bits

    @property
    def potential_limit(self) -> int:
        """Bounds a potential: it starts a step at or below threshold plus adaptation."""
        return (2 << self.neuron.threshold_bits) + (self.drive_limit << self.neuron.fraction_bits)
