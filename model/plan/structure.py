"""What fixes the Verilog: sizes, widths and options, as a record for each layer.

These are named tuples of integers so that the compiled model can take them as they are. It cannot
call a property, so what it needs is a field.

A name that ends in `_BITS` is the width of a number, and one that ends in `_FRACTION_BITS` says how
many bits lie below its point. A *level* is the smallest step of a stored weight.
"""

from enum import IntEnum
from typing import NamedTuple

STEP_BITS = 24  # of a step's number within a sample
LAST_STEP = (1 << STEP_BITS) - 2  # one short, so that the count of steps fits the same width
# The rule's own clock runs on through a stream. Past this it starts again, and the traces with it.
CLOCK_BITS = STEP_BITS + 1
CLOCK_RESTART = 1 << (STEP_BITS - 1)
SAMPLE_BITS = 28
PIXEL_BITS = 8
CHANCE_BITS = 16  # fraction bits of an input's chance to spike in one step
RATE_FRACTION_BITS = 8  # of the spikes asked for per step
TALLY_BITS = 24  # of the count of one input's spikes, which the read-out learns from

NUDGE_FRACTION_BITS = 12  # a nudge counts in these fractions of one weight level
ADAPTATION_BITS = 32
THRESHOLD_RANGE_BITS = 10  # thresholds reach 2**10 weight ranges
DECAY_BITS = 16  # fraction bits of every decay but the traces', and of the normalisation
FINE_FRACTION_BITS = 8  # a leak or a bias needs finer steps than the weights have
SLOPE_FRACTION_BITS = 4  # of the normalisation's slope

BURST_BITS = 4  # one update gives a device at most 2**4 - 1 bursts of pulses
DELTA_FRACTION_BITS = 8  # of a level, in a device's update table
SPREAD_BITS = 8  # fraction bits of the cycle-to-cycle spread

# Each of a device's cells has a random word, which makes it one of a few kinds of cell.
KIND_BITS = 8  # the word's low bits, which choose the cell's range
CURVE_KIND_BITS = 6  # the lowest of those, which also choose its steps and its pace
STUCK_BITS = 16  # the word's high half, which says whether it is stuck
GAIN_BITS, GAIN_FRACTION_BITS = 16, 10  # a gain is a cell's range over the nominal one
FACTOR_BITS, FACTOR_FRACTION_BITS = 12, 8  # a factor is its step or its pace over the nominal one
SEGMENT_BITS = 4  # a step's factor depends on this many top bits of the level
PACE_DITHER_BITS = 4  # random bits that round an interval, above those that round the nudge

# Read noise is the sum of four random bytes, times a size that depends on the count of readings.
BELL_MIDDLE, BELL_STD = 510, 147.8  # the mean and the standard deviation of that sum
NOISE_READS_BITS = 8  # the width of that count
NOISE_FRACTION_BITS = 14  # fraction bits of that size

READING_BITS = 16  # of a signal, with the sign
ERROR_BITS = 8  # fraction bits of an error, which is from -1 to 1
FEEDBACK_FRACTION_BITS = 8
SLOWING_BITS = 3  # a sample's slowing is how many times its rates are halved
MAX_GATED_LAYERS = 4


def index_bits(count: int) -> int:
    """The width of an index below `count`; at least one bit."""
    return max(1, (count - 1).bit_length())


class SynapseShape(NamedTuple):
    """A synapse stores a *state*. If a device's cells differ, each also has its *own weight*."""

    weight_bits: int
    signed: bool
    channels: int
    """0 for the ideal linear synapse, 1 for a device, 2 for a two-channel device."""
    fraction_bits: int = 0
    """The bits that a cell's own weight has below one level."""
    spare_bits: int = 0
    """The bits that it has above the nominal range, with its sign. 0 means no own weights."""
    has_noise: bool = False
    has_own_steps: bool = False
    has_own_pace: bool = False
    """Each cell has its own time constants in the table rule."""

    @property
    def read_bits(self) -> int:
        """The width of a weight as the neurons get it."""
        return self.weight_bits + self.fraction_bits + self.spare_bits

    @property
    def reads_signed(self) -> bool:
        return self.signed or self.spare_bits > 0

    @property
    def word_bits(self) -> int:
        """In the hardware's memory, a cell's own weight is kept above its state."""
        return self.state_bits + (self.read_bits if self.spare_bits else 0)

    @property
    def has_cells(self) -> bool:
        """Whether the synapses differ from each other."""
        return self.spare_bits > 0 or self.has_own_steps or self.has_own_pace

    @property
    def segment_bits(self) -> int:
        return min(self.weight_bits, SEGMENT_BITS) if self.channels else 0

    @property
    def noise_bits(self) -> int:
        """The width of the noise's size: enough for a deviation of a quarter of a weight's span."""
        return self.read_bits + NOISE_FRACTION_BITS - 6

    def drive_limit(self, spikes: int) -> int:
        """Bounds the summed weights of so many spikes, and their noise."""
        return (spikes << self.read_bits) + 2 * self.most_noise(spikes)

    def most_noise(self, reads: int) -> int:
        if not self.has_noise:
            return 0
        size_bits = self.noise_bits + self.noise_doublings(reads)
        return (BELL_MIDDLE << size_bits) >> NOISE_FRACTION_BITS

    @staticmethod
    def noise_doublings(reads: int) -> int:
        """How often the readings must be quartered for the table of the noise's sizes."""
        return max(0, reads.bit_length() - NOISE_READS_BITS + 1) // 2

    @property
    def state_bits(self) -> int:
        return self.weight_bits * max(1, self.channels)

    @property
    def amplitude_bits(self) -> int:
        """Holds any nudge smaller than the weight range."""
        return self.weight_bits + NUDGE_FRACTION_BITS

    @property
    def delta_bits(self) -> int:
        return self.weight_bits + DELTA_FRACTION_BITS

    @property
    def delta_count(self) -> int:
        return 2 << (BURST_BITS + self.weight_bits) if self.channels else 0


class RuleShape(NamedTuple):
    """All zero for a layer without STDP."""

    table_steps: int = 0
    fraction_bits: int = 0
    trace_bits: int = 0
    interval_bits: int = 0
    """Width of each interval in the table rule; 0 for the trace rule."""
    longest_gap: int = 0
    """After a silence of so many steps the rule has forgotten all, so no longer one is counted."""
    by_error: bool = False
    """It learns by the size of an error: a gated layer, or the read-out that finds the errors."""

    @classmethod
    def of(cls, table_steps: int, fraction_bits: int, interval_steps: int = 0) -> "RuleShape":
        if interval_steps:
            # Its traces only mark that there was a spike.
            interval_bits = index_bits(interval_steps)
            return cls(table_steps, fraction_bits, 1, interval_bits, (2 << interval_bits) - 1)
        # A trace stays below its time constant plus one, which is under half the table.
        step_bits = index_bits(table_steps)
        return cls(table_steps, fraction_bits, fraction_bits + step_bits - 1, 0, 2**step_bits - 1)


class Reset(IntEnum):
    ZERO = 0
    SUBTRACT = 1
    SUBTRACT_LATE = 2


class NeuronShape(NamedTuple):
    """Which terms a layer's neurons have. Hardware is built only for these."""

    fires: bool
    """The read-out's neurons do not."""
    is_clocked: bool
    """It is updated in every step. Otherwise nothing can happen in a step without a spike."""
    keeps_potential: bool
    leak_steps: int
    """Length of the table by which a layer that is not clocked leaks; 0 for none."""
    has_leak: bool
    """A clocked layer leaks by a factor for each neuron, in every step."""
    has_current: bool
    has_bias: bool
    has_thresholds: bool
    """Each neuron has its own threshold."""
    has_fatigue: bool
    has_adaptation: bool
    differs_by_position: bool
    """The values for each neuron are not shared by the positions of a kernel."""
    reset: int
    most_spikes: int
    """The most that one neuron fires in a step."""
    refractory_bits: int
    winner_takes_all: bool
    can_be_forced: bool
    fraction_bits: int
    """The bits that a potential has below one level of a weight."""
    threshold_bits: int
    potential_bits: int
    """The width of a potential, without its sign."""

    @property
    def has_one_winner(self) -> bool:
        """At most one neuron of a position fires in a step. The host may force several."""
        return self.winner_takes_all and not self.can_be_forced


class Grid(NamedTuple):
    """Spikes laid out as an image, and numbered by row, then column, then channel."""

    height: int
    width: int
    channels: int

    @property
    def size(self) -> int:
        return self.height * self.width * self.channels


class Axis(NamedTuple):
    """How kernels cover one direction of a grid."""

    kernel: int = 1
    stride: int = 1
    padding: int = 0
    positions: int = 1
    pool: int = 1

    @property
    def cells(self) -> int:
        """How many pooling cells there are. Positions that do not fill one are left out."""
        return self.positions // self.pool


class Connection(NamedTuple):
    """A dense layer is a convolution of one pixel, with a channel for each input.

    A source is one of a kernel's synapses: first each tap's patch, then the layer's own neurons.
    """

    grid: Grid
    down: Axis
    across: Axis
    patch: int
    """The inputs under a kernel."""
    most_active: int
    """Inputs that can spike in one step."""
    most_count: int
    """Spikes of one input in one step."""
    is_dense: bool = False
    taps: int = 1
    tap_steps: int = 0
    delay_steps: int = 0
    recurrent: int = 0
    """Neurons that feed back."""
    patch_steps: int = 0
    """For a layer of patches, the steps that it sums. 0 for any other."""

    @classmethod
    def dense(cls, inputs: int, most_active: int, most_count: int = 1) -> "Connection":
        return cls(Grid(1, 1, inputs), Axis(), Axis(), inputs, most_active, most_count, True)

    @property
    def positions(self) -> int:
        return self.down.positions * self.across.positions

    @property
    def sources(self) -> int:
        return self.taps * self.patch + self.recurrent

    @property
    def longest_delay(self) -> int:
        return self.delay_steps + (self.taps - 1) * self.tap_steps

    def most_spikes(self, own_count: int) -> int:
        """The most that one neuron's synapses get in a step; for patches, in a sample.

        `own_count` is the most that one of the layer's own neurons fires in a step.
        """
        if self.patch_steps:
            return self.patch * self.patch_steps
        from_inputs = self.taps * min(self.patch, self.most_active) * self.most_count
        return from_inputs + self.recurrent * own_count


class SignalShape(NamedTuple):
    """The encoder of signed readings."""

    channels: int = 0
    """0 for none."""
    levels: int = 0
    """A channel's inputs; 0 for the delta encoder, which has two."""


class LayerShape(NamedTuple):
    number: int
    connection: Connection
    kernels: int
    """The neurons at each position. A dense layer has only one position."""
    neuron: NeuronShape
    synapse: SynapseShape
    rule: RuleShape
    learns: bool
    """Its weights change: by STDP or, in the read-out, from labels."""
    squares_bits: int
    """The width of one kernel's sum of squared weights."""
    score_bits: int
    """The width of the read-out's scores, with their sign."""
    longest_gap: int
    """Idle steps are counted up to this, since more would change nothing. It is 2**n - 1."""
    signal: SignalShape = SignalShape()
    """The encoder in front of the layer. Only the first layer has one."""
    most_steps: int = LAST_STEP + 1
    """The longest sample. Only hardware has a lower limit, which `bounded` gives it."""

    @property
    def is_bounded(self) -> bool:
        return self.most_steps <= LAST_STEP

    @property
    def step_bits(self) -> int:
        return self.most_steps.bit_length()

    @property
    def clock_bits(self) -> int:
        return self.step_bits if self.is_bounded else CLOCK_BITS

    @property
    def tally_bits(self) -> int:
        return min(TALLY_BITS, (self.most_steps * self.connection.most_count).bit_length())

    @property
    def is_gated(self) -> bool:
        return self.rule.by_error and self.neuron.fires

    @property
    def is_patches(self) -> bool:
        return self.connection.patch_steps > 0

    @property
    def as_dense(self) -> "LayerShape":
        """The layer that one patch sees."""
        patch = self.connection.patch
        return self._replace(connection=Connection.dense(patch, patch))

    @property
    def live_positions(self) -> int:
        """The positions whose neurons hold state at once. Patches take turns at a single one."""
        return 1 if self.is_patches else self.connection.positions

    @property
    def neurons(self) -> int:
        return self.connection.positions * self.kernels

    @property
    def pool_area(self) -> int:
        return self.connection.down.pool * self.connection.across.pool

    @property
    def output(self) -> Grid:
        return Grid(self.connection.down.cells, self.connection.across.cells, self.kernels)

    @property
    def most_output_count(self) -> int:
        return 1 if self.is_patches else self.neuron.most_spikes * self.pool_area

    @property
    def most_active_outputs(self) -> int:
        if self.is_patches:
            return 1
        if self.neuron.has_one_winner:
            return min(self.connection.positions, self.output.size)
        return self.output.size

    @property
    def drive_limit(self) -> int:
        """Bounds the summed weights of a step."""
        return self.synapse.drive_limit(self.most_reads)

    @property
    def most_reads(self) -> int:
        """The most readings of one neuron's synapses in a step."""
        return self.connection.most_spikes(self.neuron.most_spikes)


class Structure(NamedTuple):
    """Everything structural but the lanes, on which no result depends."""

    layers: tuple[LayerShape, ...]
    """The last is the read-out."""
    has_encoder: bool
    """It has the encoder of images. That of readings is `signal`."""
    kept_steps: int = 0
    """The longest sample that the gated rule can run a second time."""

    @property
    def signal(self) -> SignalShape:
        return self.first.signal

    @property
    def gated(self) -> tuple[LayerShape, ...]:
        """The error-gated layers, which are always the last of the hidden ones."""
        return tuple(layer for layer in self.hidden if layer.is_gated)

    @property
    def learns_by_error(self) -> bool:
        return self.readout.rule.by_error

    @property
    def inputs(self) -> int:
        return self.first.connection.grid.size

    @property
    def classes(self) -> int:
        return self.readout.kernels

    @property
    def first(self) -> LayerShape:
        return self.layers[0]

    @property
    def hidden(self) -> tuple[LayerShape, ...]:
        return self.layers[:-1]

    @property
    def readout(self) -> LayerShape:
        return self.layers[-1]

    @property
    def features(self) -> int:
        """How many inputs the read-out has."""
        return self.readout.connection.patch

    @property
    def forceable(self) -> int:
        """Neurons that the host can make fire."""
        return self.first.kernels if self.first.neuron.can_be_forced else 0

    @property
    def most_steps(self) -> int:
        """The longest sample."""
        return self.first.connection.patch_steps or self.first.most_steps

    @property
    def has_streams(self) -> bool:
        """A sample may go on from the one before it."""
        return not (self.first.is_patches or self.first.is_bounded)

    @property
    def is_clocked(self) -> bool:
        return any(layer.neuron.is_clocked for layer in self.layers)

    @property
    def has_cells(self) -> bool:
        return any(layer.synapse.has_cells for layer in self.layers)

    @property
    def has_noise(self) -> bool:
        return any(layer.synapse.has_noise for layer in self.layers)

    @property
    def is_basic(self) -> bool:
        """At most one hidden layer, dense, of plain neurons, and all of it learning from images.

        This is what the sequential engine and the device array can run.
        """
        if len(self.hidden) > 1 or self.is_clocked or not self.has_encoder:
            return False
        return all(
            layer.learns and layer.connection.is_dense and not layer.neuron.has_thresholds
            for layer in self.layers
        )
