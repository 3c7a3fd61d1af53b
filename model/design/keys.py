"""The design file: every key, its range and its meaning.

Weights, amplitudes and thresholds are in weight ranges: 1.0 is the span of one synapse.
"""

from ipaddress import IPv4Interface
from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from trispike.model.array.section import ArraySection
from trispike.model.devices.device import TABLES, Device, with_values
from trispike.support.schema import Section, check_format, one_or_many

FORMAT_VERSION = 2
MAX_SYNAPSES = 1 << 24
MAX_LAYERS = 15
MAX_AGE_S = 1e12

# One value for all neurons, or a list with one for each.
Thresholds = Annotated[float | tuple[float, ...], one_or_many(float, ge=0, lt=1024)]
Biases = Annotated[float | tuple[float, ...], one_or_many(float, gt=-512, lt=512)]
Times = Annotated[float | tuple[float, ...], one_or_many(float, ge=0)]
# One value for both directions, or a list of two: down, then across.
Sides = Annotated[int | tuple[int, ...], one_or_many(int, length=2, ge=1, le=1024)]
Paddings = Annotated[int | tuple[int, ...], one_or_many(int, length=2, ge=0, le=1024)]
# In the counts of a signed 16-bit reading. One for all channels, or a list with one for each.
Deltas = Annotated[int | tuple[int, ...], one_or_many(int, ge=1, le=32767)]
Edges = Annotated[tuple[Annotated[int, Field(ge=-32768, le=32767)], ...], Field(min_length=1)]
# The 4, 15, 32, 50, 68, 85 and 96% points of a normal distribution with a deviation of 1024.
USUAL_EDGES = (-1793, -1061, -479, 0, 479, 1061, 1793)
MAX_LEVELS = 64


class NetworkSection(Section):
    """Sizes and the time base."""

    inputs: int = Field(default=784, ge=1, le=32768)
    """Pixels or event addresses."""
    neurons: int = Field(default=650, ge=0, le=8192)
    """Neurons of a layer, or kernels of a convolution. With 0 the read-out stands alone."""
    classes: int = Field(default=10, ge=2, le=256)
    """Outputs of the read-out."""
    step_s: float = Field(default=5e-3, ge=1e-9, le=1e4)
    """Length of a time step. Left out, it is fitted to the timing windows of a device."""
    table_steps: int = Field(default=256, ge=4, le=65536)
    """Length of the decay tables. They must span about five of the longest time constant."""


class ConnectionSection(Section):
    """Which spikes reach a layer's synapses, and when."""

    recurrent: bool = False
    """Each neuron also gets the spikes of its own layer, one step late."""
    taps: int = Field(default=1, ge=1, le=256)
    """Synapses from each input to a neuron, each with a longer delay than the last."""
    tap_s: float | None = Field(default=None, gt=0)
    """What each further tap adds to the delay: a whole number of steps. Left out, one step."""
    delay_s: float = Field(default=0, ge=0)
    """The first tap's delay: a whole number of steps."""


class ConvSection(Section):
    """Makes a layer convolutional, with network.neurons kernels."""

    kind: Literal["patches", "spiking"] = "patches"
    """Each position sums a whole sample and has one winner; or it has neurons that run in time."""
    width: int = Field(default=28, ge=1, le=32768)
    """An image's width. Its height follows from network.inputs; channels come last."""
    channels: int = Field(default=1, ge=1, le=8192)
    """Values in each pixel, such as 3 for colour."""
    kernel: Sides = 5
    """Side of a kernel, or [rows, columns]."""
    stride: Sides = 1
    """Pixels from one position to the next."""
    padding: Paddings = 0
    """Silent pixels added at each edge."""
    pool: Sides = 4
    """Side of the square of positions whose spikes of one kernel become one output."""
    pooling: Literal["sum", "average"] = "sum"
    """With "average", the next layer weighs each of those spikes by one over the square's area."""
    learn_every: Literal[1, 2, 4, 8, 16, 32, 64, 128, 256, 512, 1024] = 32
    """With patches, one position in this many learns. Each image has another set of them."""


class AudioSection(Section):
    """Makes the data a folder of recordings, and says how each becomes an image or a signal."""

    features: Literal["spectrogram", "cochleagram", "pattern", "time", "frequency", "bands"] = (
        "spectrogram"
    )
    """An image, of which the pattern is Seo et al.'s; or "bands", a signal with a channel each."""
    bands: int = Field(default=20, ge=1, le=128)
    """Frequency bands. The frames of a spectrogram or cochleagram follow from network.inputs."""
    top_hz: float = Field(default=4000, ge=500, le=96_000)
    """The highest frequency. Every recording is resampled to twice this."""
    range_db: float = Field(default=45, ge=10, le=120)
    """Whatever is this far below the loudest cell is black."""


class SensorSection(Section):
    """The sensor of event recordings. Without this table it is square, with two polarities."""

    width: int = Field(default=34, ge=1, le=32768)
    """Pixels or channels along x. The height follows from network.inputs."""
    polarities: int = Field(default=2, ge=1, le=8192)
    """Values a pixel. With 1, events of both polarities share an address. Rasters may have more."""
    binning: int = Field(default=1, ge=1, le=4096)
    """Side of the square of the camera's pixels that becomes one. The width counts such squares."""
    crop: Annotated[int | tuple[int, ...], one_or_many(int, length=2, ge=0, le=65535)] | None = None
    """The camera's first [row, column] that counts. With it, events outside are dropped."""


class SignalSection(Section):
    """How the recordings of a sensor become samples. The host does this."""

    columns: tuple[str, ...] | None = None
    """Headings, or numbers from 1 in quotes. Left out, all but times, labels and names."""
    label_column: str | None = None
    """The labels' heading or number. Left out, one such as "label", "class" or "activity"."""
    gaps: Literal["refuse", "fill"] = "refuse"
    """Missing readings stop the command, or are filled in along a straight line."""
    readings_per_step: int = Field(default=1, ge=1, le=65536)
    """So many successive readings are averaged into one step."""
    window_steps: int = Field(default=0, ge=0, le=65536)
    """Recordings are cut into samples of this length. With 0 they stay whole."""
    hop_steps: int | None = Field(default=None, ge=1, le=1 << 24)
    """From one window's start to the next. Left out, a window's length."""
    labels: Literal["window", "step"] | None = None
    """Where labels change within a recording: cut windows there, or teach each step.

    Left out, it cuts windows if `window_steps` is set.
    """
    baseline: Literal["keep", "remove"] = "keep"
    """With "remove", each channel has its mean over the sample taken off."""

    @model_validator(mode="after")
    def _hops_need_windows(self) -> Self:
        if self.hop_steps and not self.window_steps:
            raise ValueError("signal.hop_steps has no effect without signal.window_steps")
        return self


class EncoderSection(Section):
    """How a sample becomes spikes."""

    kind: Literal["poisson", "regular", "spikes", "levels", "delta"] = "poisson"
    """An image's random or even spikes; spikes as they are; or a signal's levels or changes."""
    steps: int = Field(default=48, ge=1, le=4096)
    """Steps that an image lasts. Also the longest sample that the error-gated rule runs again."""
    spikes_per_sample: float = Field(default=1000, gt=0, le=1e9)
    """Rates are scaled so that every image gives about this many spikes."""
    max_spikes_per_step: float = Field(default=1.0, ge=1e-4, le=1)
    """The rate of a white pixel is never scaled above this."""
    bias: bool = False
    """The last input is not in the data: the host adds it, at the highest rate."""
    edges: tuple[Edges, ...] = Field(default=(USUAL_EDGES,), min_length=1)
    """For "levels": the readings between a channel's inputs. One list, or one for each channel."""
    delta: Deltas = 512
    """For "delta": the rise or fall of a reading that makes a spike. One, or one a channel."""

    @property
    def takes_images(self) -> bool:
        return self.kind in ("poisson", "regular")

    @property
    def takes_readings(self) -> bool:
        return self.kind in ("levels", "delta")

    @property
    def inputs_per_channel(self) -> int:
        return {"levels": len(self.edges[0]) + 1, "delta": 2}.get(self.kind, 1)

    @field_validator("edges", mode="before")
    @classmethod
    def _one_list_serves_all(cls, given: Any) -> Any:
        is_flat = isinstance(given, list | tuple) and not any(
            isinstance(each, list | tuple) for each in given
        )
        return [given] if is_flat else given

    @field_validator("edges")
    @classmethod
    def _edges_ascend(cls, edges: tuple[Edges, ...]) -> tuple[Edges, ...]:
        if len(edges[0]) >= MAX_LEVELS or any(len(each) != len(edges[0]) for each in edges):
            raise ValueError(
                f"encoder.edges needs lists of one length, and of at most {MAX_LEVELS - 1} edges"
            )
        if any(list(each) != sorted(each) for each in edges):
            raise ValueError("encoder.edges must ascend")
        return edges


class NeuronSection(Section):
    """Integrate-and-fire neurons. The threshold, the bias and time constants may be lists."""

    threshold: Thresholds = 65
    """A neuron fires above this plus its adaptation, while STDP is on; as a list, always."""
    inference_threshold: float = Field(default=81, ge=0, lt=1024)
    """The threshold while STDP is off. A layer without a rule has only `threshold`."""
    adapt_in_inference: bool = False
    """Add the learnt adaptation while STDP is off too. It changes only while STDP is on."""
    adaptation_rise: float = Field(default=1.8, ge=0, lt=1024)
    """What each spike adds to its neuron's adaptation."""
    adaptation_tau_samples: float = Field(default=5300, ge=0, le=65536)
    """Time constant of the adaptation's decay, in samples; 0 for no decay."""
    leak_tau_s: Times = 0
    """Membrane time constant; 0 for no leak."""
    current_tau_s: Times = 0
    """Time constant of a synaptic current between the weights and the membrane; 0 for none."""
    bias: Biases = 0
    """Added to the weights' sum in every step."""
    fatigue_rise: float = Field(default=0, ge=0, lt=1024)
    """What a spike adds to its neuron's threshold for a while, whether or not STDP is on."""
    fatigue_tau_s: Times = 0
    """Time constant with which that fades; 0 for not until the sample ends."""
    reset: Literal["zero", "subtract", "subtract-late"] = "zero"
    """A spike empties the membrane, or takes the threshold off it: now, or after the next leak."""
    spikes_per_step: Literal[1, 3, 7, 15] = 1
    """With "subtract", a neuron fires once for each threshold that it holds, up to this."""
    refractory_s: float = Field(default=0, ge=0)
    """A neuron ignores its input this long after a spike; 0 leaves it out of the hardware."""
    inhibition: Literal["winner", "none"] = "winner"
    """With "winner", one neuron fires a step and every membrane resets."""


class RuleSection(Section):
    """The triplet rule of Pfister and Gerstner."""

    kind: Literal["pair", "triplet", "none"] = "triplet"
    """The pair rule ignores a3_plus and a3_minus. With "none" the weights stay as they are."""
    gate: Literal["none", "error"] = "none"
    """With "error" it learns from labels: the read-out's error gates and signs potentiation."""
    near: float = Field(default=0.55, ge=0, le=1)
    """Gated, a neuron also learns when its potential is above this share of its threshold."""
    feedback: float = Field(default=2, ge=0.004, lt=256)
    """Gated, a neuron's chance to learn in such a step is this times the error that reaches it."""
    interaction: Literal["all-to-all", "nearest"] = "all-to-all"
    """A spike adds one to its traces, or sets them to one."""
    a2_plus: float = Field(default=0.008, ge=0, lt=1)
    """Pair potentiation."""
    a3_plus: float = Field(default=0.0032, ge=0, lt=1)
    """Triplet potentiation."""
    a2_minus: float = Field(default=0.00085, ge=0, lt=1)
    """Pair depression."""
    a3_minus: float = Field(default=8.5e-05, ge=0, lt=1)
    """Triplet depression."""
    tau_plus_s: float = Field(default=0.095, gt=0)
    """Time constant of r1, the fast trace of an input."""
    tau_minus_s: float = Field(default=0.03, gt=0)
    """Time constant of o1, the fast trace of a neuron."""
    tau_x_s: float = Field(default=0.101, gt=0)
    """Time constant of r2, the slow trace of an input."""
    tau_y_s: float = Field(default=0.125, gt=0)
    """Time constant of o2, the slow trace of a neuron."""
    tuning_factor: float = Field(default=0, ge=0, le=1)
    """G of the generalised rules, in our reading: every amplitude is scaled by 1 + G."""
    trace_bits: int = Field(default=10, ge=4, le=14)
    """Fraction bits of the traces and the rule's tables."""

    @property
    def is_gated(self) -> bool:
        return self.gate == "error" and self.kind != "none"

    @property
    def gain(self) -> float:
        """The one place that says what the tuning factor G does."""
        return 1 + self.tuning_factor


class SynapseSection(Section):
    """The weights of a layer."""

    weight_bits: int = Field(default=4, ge=1, le=16)
    """Bits in each weight."""
    signed: bool = False
    """Weights span -0.5 to 0.5 instead of 0 to 1."""
    initial_low: float = Field(default=0.43, ge=0, le=1)
    """The lowest initial weight, as a share of the range. They are drawn uniformly."""
    initial_high: float = Field(default=0.58, ge=0, le=1)
    """The highest initial weight, as a share of the range."""

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.initial_low > self.initial_high:
            raise ValueError("synapse.initial_low is above synapse.initial_high")
        return self


class NormalisationSection(Section):
    """When a neuron fires, its weights shrink if their root mean square is above a target."""

    enabled: bool = True
    """Whether the weights are normalised."""
    target_rms: float = Field(default=0.325, ge=0.02, lt=1)
    """The root mean square above which a neuron's weights shrink."""
    cap: float = Field(default=0.115, gt=0, lt=1)
    """The largest share of a weight that one spike takes."""
    band: float = Field(default=0.22, ge=0.001, le=10)
    """The cap is reached when the sum of squares is this share above its target."""


class ReadoutSection(Section):
    """The last layer: a neuron for each class, which does not fire but sums up a score."""

    error: Literal["margin", "sigmoid-sign", "softmax", "none"] = "margin"
    """Train the label against its best rival; each class to its target, or by its odds; or none."""
    weight_bits: int = Field(default=8, ge=2, le=16)
    """Bits in each weight, with its sign."""
    rate: float = Field(default=0.003, gt=0, lt=1)
    """Change of a weight per spike, on an error."""
    margin: float = Field(default=0.32, gt=0, le=255)
    """The lead, or the size of score, from which a sample counts as learnt."""
    tolerance: float = Field(default=0.05, ge=0, lt=1)
    """With "softmax", nothing learns from an answer that gives the other classes only this much."""
    initial_spread: float = Field(default=0, ge=0, le=0.5)
    """Initial weights are uniform from minus this to plus this."""
    leak_tau_s: Times = 0
    """With this, the score sums a leaky membrane over the steps. With 0 it sums the weights."""
    current_tau_s: Times = 0
    """Time constant of a synaptic current before that membrane; 0 for none."""
    bias: Biases = 0
    """Added to the weights' sum in every step."""
    unknown_below: int = Field(default=0, ge=0)
    """The host answers "unknown" if the best score, as the core gives it, leads by less."""


class DeviceSection(Section):
    """Learn as an array of real devices would."""

    name: str = ""
    """A device preset, or a fitted file relative to this one. Empty for the ideal synapse."""
    rule: Literal["table", "trace", "off"] = "table"
    """How the device's timing windows, if it has any, replace the [rule] table's."""
    amplitude: float = Field(default=0.08, gt=0, lt=1)
    """The weight change at the peak of those windows."""
    interval_steps: Literal[8, 16, 32, 64, 128, 256] = 64
    """Span of each interval in the table rule."""
    synapse: bool = True
    """Its conductance curves, if it has any, move the weights of the layers that have a rule."""
    readout: bool = True
    """Its conductance curves, if it has any, move the weights of the read-out."""
    fixed_layers: bool = False
    """Layers that do not learn are held in the device too, as after `trispike map`."""
    changes: dict[str, Any] | None = None
    """Values that replace the device file's. They are given as device.variation.conductance."""
    content: Device | None = Field(default=None, json_schema_extra={"keys_are_inline": True})
    """The device itself, filled in from its name, so that a network file stands alone."""

    @model_validator(mode="before")
    @classmethod
    def _changes_apply(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        for key in given:
            if key.startswith("content."):
                wanted = "device." + key.removeprefix("content.")
                raise ValueError(f"a value of the device file is set as {wanted}")
        own = {key: value for key, value in given.items() if key.partition(".")[0] not in TABLES}
        new = _dotted({key: value for key, value in given.items() if key not in own})
        if new:
            own["changes"] = dict(own.get("changes") or {}) | new
            if own.get("content"):
                own["content"] = with_values(Device.model_validate(own["content"]), new)
        return own


def _dotted(table: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested tables as one, with keys such as "variation.conductance"."""
    flat: dict[str, Any] = {}
    for key, value in table.items():
        if isinstance(value, dict):
            flat |= _dotted(value, f"{prefix}{key}.")
        else:
            flat[prefix + key] = value
    return flat


class FaultsSection(Section):
    """Which of a device's faults take effect in the network. Each needs its value in the device."""

    cycle: bool = True
    """Each pulse differs from the last."""
    spread: bool = True
    """Each cell has its own range, step, nonlinearity and time constants."""
    on_off: bool = True
    """The lowest conductance is the device's, and not zero, so that the other faults weigh more."""
    read_noise: bool = True
    """Each reading differs from the last."""
    stuck: bool = True
    """Some cells always read as the lowest or the highest conductance."""
    retention: bool = True
    """Cells forget with age."""
    programming: bool = True
    """Weights that are written onto the device miss their targets."""
    age_s: float = Field(default=0, ge=0, le=MAX_AGE_S)
    """The time since the last pulse, which `eval --after` sets. Such a network cannot learn."""
    seed: int | None = Field(default=None, ge=0, lt=1 << 32)
    """Picks the cells and their noise. Left out, training.seed."""


class TrainingSection(Section):
    """The schedule: STDP for one layer after another, then the read-out on the frozen layers."""

    seed: int = Field(default=1, ge=0, lt=1 << 32)
    """Key of every random number."""
    epochs: int = Field(default=3, ge=0, le=1000)
    """Passes with STDP on, for each layer that has a rule."""
    readout_epochs: int = Field(default=1, ge=1, le=1000)
    """Passes for the read-out."""
    halvings: int = Field(default=0, ge=0, le=7)
    """With "softmax" or the error-gated rule: how often the rates halve, at even intervals."""
    stdp_samples: int = Field(default=0, ge=0)
    """Images in each STDP pass; 0 for all of them."""
    shift_pixels: int = Field(default=0, ge=0, le=16)
    """For a convolutional layer: the host moves each training image by up to this, at random."""
    validation_share: float = Field(default=0, ge=0, le=0.5)
    """Of a training part with no val part beside it, this is set aside for the learning curve."""
    kept_per_class: int = Field(default=50, ge=0, le=1000)
    """Training samples that the network file keeps, to rehearse when it goes on learning."""


class HardwareSection(Section):
    """No result depends on these."""

    board: str = "ulx3s-85f"
    """Or any other that `build --help` lists. The "icebreaker" has no choice of lanes."""
    lanes: int | None = Field(default=None, ge=1, le=1024)
    """Neurons of a layer that add up weights at once. Left out, it is chosen for the board."""
    units: int | None = Field(default=None, ge=1, le=32)
    """Neurons of a layer that are then updated at once. It must divide the lanes."""
    learners: Literal[1, 2, 4, 8] | None = None
    """Synapses of a layer that its rule changes at once."""
    drawers: Literal[1, 2, 4, 8] | None = None
    """Pixels that the encoder draws at once. With several, the next image loads meanwhile."""
    most_steps: int = Field(default=0, ge=0, le=1 << 20)
    """Smaller hardware for samples up to this long, without streams or forced spikes. 0: any."""
    clock_hz: float | None = Field(default=None, ge=1e6, le=400e6)
    """The core's clock. Left out, it is the board's usual one."""
    baud: int = Field(default=1_000_000, ge=1200, le=3_000_000)
    """The serial link's rate."""
    link: Literal["serial", "ethernet"] = "serial"
    """The link to the host. "ecpix5-85f" and "colorlight-5a-75b" have Gigabit Ethernet."""
    address: str = "192.168.87.2/24"
    """The board's Ethernet address and its subnet's prefix. It answers only that subnet."""

    @field_validator("address")
    @classmethod
    def _a_host_in_a_subnet(cls, given: str) -> str:
        wanted = 'hardware.address must be an IPv4 address and a prefix, as in "192.168.87.2/24"'
        try:
            address = IPv4Interface(given)
        except ValueError:
            raise ValueError(wanted) from None
        subnet, ip = address.network, address.ip
        if not 8 <= subnet.prefixlen <= 30:
            raise ValueError(f"{wanted}, with a prefix from /8 to /30")
        is_edge = ip in (subnet.network_address, subnet.broadcast_address)
        if is_edge or ip.is_multicast or ip.is_loopback or ip.is_reserved or not ip.packed[0]:
            raise ValueError(f"hardware.address = {given} is not one that a host can have")
        return given


Changes = dict[str, Any]


class LayerEntry(Section):
    """One of [[layers]]. Each table holds the keys that differ from the table of that name."""

    neurons: int | None = Field(default=None, ge=1, le=8192)
    """Left out, network.neurons."""
    connection: Changes | None = None
    conv: Changes | None = None
    neuron: Changes | None = None
    rule: Changes | None = None
    synapse: Changes | None = None
    normalisation: Changes | None = None
    device: Changes | None = None
    hardware: Changes | None = None


class Design(Section):
    """A whole design. Released defaults stay as they are: files that omit a key rely on them."""

    format_version: int = Field(default=FORMAT_VERSION, ge=1)
    """Version of this file's format."""
    network: NetworkSection = NetworkSection()
    connection: ConnectionSection = ConnectionSection()
    conv: ConvSection | None = None
    audio: AudioSection | None = None
    sensor: SensorSection | None = None
    signal: SignalSection | None = None
    encoder: EncoderSection = EncoderSection()
    neuron: NeuronSection = NeuronSection()
    rule: RuleSection = RuleSection()
    synapse: SynapseSection = SynapseSection()
    normalisation: NormalisationSection = NormalisationSection()
    readout: ReadoutSection = ReadoutSection()
    device: DeviceSection = DeviceSection()
    faults: FaultsSection = FaultsSection()
    array: ArraySection | None = None
    training: TrainingSection = TrainingSection()
    hardware: HardwareSection = HardwareSection()
    layers: tuple[LayerEntry, ...] | None = None

    @property
    def data_inputs(self) -> int:
        return self.network.inputs - (1 if self.encoder.bias else 0)

    @property
    def channels(self) -> int:
        """A signal's channels. Any other data has one for each input."""
        return self.data_inputs // self.encoder.inputs_per_channel

    @model_validator(mode="before")
    @classmethod
    def _known_format(cls, given: Any) -> Any:
        check_format(given, "design", FORMAT_VERSION)
        return given

    @field_validator("layers", mode="before")
    @classmethod
    def _a_list_of_layers(cls, given: Any) -> Any:
        if given is not None and not (given and isinstance(given, list | tuple)):
            raise ValueError("layers must be a list of tables: begin each with [[layers]]")
        if given and len(given) > MAX_LAYERS:
            raise ValueError(
                f"there are {len(given)} layers before the read-out, over the limit of "
                f"{MAX_LAYERS}; leave out layers.{MAX_LAYERS} and any after it"
            )
        shared = cls.model_fields.keys() - LayerEntry.model_fields.keys()
        for number, entry in enumerate(given or ()):
            misplaced = shared & entry.keys() if isinstance(entry, dict) else set()
            if misplaced:
                raise ValueError(
                    f"layers.{number} cannot have its own [{min(misplaced)}], which holds for the "
                    "whole network; give it outside [[layers]]"
                )
        return given

    @model_validator(mode="after")
    def _tables_agree(self) -> Self:
        network = self.network
        is_used = any(entry.conv is not None for entry in self.layers or ())
        if self.conv and self.layers and not (is_used or self.training.shift_pixels):
            raise ValueError(
                "no layer takes the [conv] table; a convolutional one needs at least conv = {}"
            )
        if self.array and self.hardware.link == "ethernet":
            raise ValueError(
                "an [array] design cannot have Ethernet, where anyone on the subnet could pulse "
                'the devices; set hardware.link = "serial"'
            )
        if self.array and self.layers:
            raise ValueError("an [array] design has one layer, and so no [[layers]]")
        if not (network.neurons or self.layers) and (self.conv or self.array):
            raise ValueError("a [conv] or [array] table needs network.neurons of at least 1")
        if self.encoder.bias and (self.conv or self.array or self.audio or network.inputs < 2):
            raise ValueError(
                "encoder.bias needs two inputs, and no [conv], [array] or [audio] table"
            )
        if self.sensor and self.data_inputs % (self.sensor.width * self.sensor.polarities):
            raise ValueError(
                "network.inputs must be a multiple of sensor.width x sensor.polarities"
            )
        if self.signal and (self.encoder.takes_images or self.audio or self.sensor):
            raise ValueError(
                "the [signal] table cuts readings and rasters; it has no effect on images, or "
                "beside an [audio] or [sensor] table"
            )
        if self.audio and (self.audio.features == "bands") != self.encoder.takes_readings:
            raise ValueError(
                'audio.features = "bands" goes with encoder.kind = "levels" or "delta", and only it'
            )
        if self.audio and self.encoder.takes_readings:
            return self
        if self.audio and (network.inputs % self.audio.bands or network.inputs < 2):
            raise ValueError(
                f"network.inputs = {network.inputs} must be a multiple of "
                f"audio.bands = {self.audio.bands}, and at least 2"
            )
        return self
