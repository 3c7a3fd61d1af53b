"""The design file: every key, its range and its meaning.

Weights, amplitudes and thresholds are in weight ranges: 1.0 is the span of one synapse.
"""

from typing import Literal, Self

from pydantic import Field, model_validator

from trispike.model.schema import Section

FORMAT_VERSION = 1
MAX_SYNAPSES = 1 << 24


class NetworkSection(Section):
    """Sizes and the time base."""

    inputs: int = Field(default=784, ge=1, le=32768)
    """Pixels or event addresses."""
    neurons: int = Field(default=650, ge=1, le=8192)
    """Neurons of the STDP layer."""
    classes: int = Field(default=10, ge=2, le=256)
    """Outputs of the read-out."""
    step_s: float = Field(default=5e-3, ge=1e-9, le=1e4)
    """Length of a time step."""
    table_steps: int = Field(default=256, ge=4, le=65536)
    """Length of the decay tables. They must span about five of the longest time constant."""

    @model_validator(mode="after")
    def _within_limit(self) -> Self:
        if self.inputs * self.neurons > MAX_SYNAPSES:
            raise ValueError(f"network.inputs x network.neurons is over {MAX_SYNAPSES:,} synapses")
        return self


class EncoderSection(Section):
    """How an image becomes spikes."""

    kind: Literal["poisson", "regular"] = "poisson"
    """Random spikes, or evenly spaced ones at the same rates."""
    steps: int = Field(default=48, ge=1, le=4096)
    """Steps that an image lasts."""
    spikes_per_sample: float = Field(default=1000, gt=0, le=1e9)
    """Rates are scaled so that every image gives about this many spikes."""
    max_spikes_per_step: float = Field(default=1.0, ge=1e-4, le=1)
    """The rate of a white pixel is never scaled above this."""


class NeuronSection(Section):
    """Leaky integrate-and-fire neurons."""

    threshold: float = Field(default=40, ge=0, lt=1024)
    """A neuron fires above this plus its adaptation, while STDP is on."""
    inference_threshold: float = Field(default=100, ge=0, lt=1024)
    """The threshold while STDP is off."""
    adapt_in_inference: bool = False
    """Add the learnt adaptation while STDP is off too. It changes only while STDP is on."""
    adaptation_rise: float = Field(default=1.0, ge=0, lt=1024)
    """What each spike adds to its neuron's adaptation."""
    adaptation_tau_samples: float = Field(default=10000, ge=0, le=65536)
    """Time constant of the adaptation's decay, in samples; 0 for no decay."""
    leak_tau_s: float = Field(default=0, ge=0)
    """Membrane time constant; 0 leaves the leak, a multiplier a lane, out of the hardware."""
    refractory_s: float = Field(default=0, ge=0)
    """A neuron ignores its input this long after a spike; 0 leaves it out of the hardware."""
    inhibition: Literal["winner", "none"] = "winner"
    """With "winner", one neuron fires a step and every membrane resets."""


class RuleSection(Section):
    """The triplet rule of Pfister and Gerstner."""

    kind: Literal["pair", "triplet"] = "triplet"
    """The pair rule ignores a3_plus and a3_minus."""
    interaction: Literal["all-to-all", "nearest"] = "all-to-all"
    """A spike adds one to its traces, or sets them to one."""
    a2_plus: float = Field(default=0.01, ge=0, lt=1)
    """Pair potentiation."""
    a3_plus: float = Field(default=0.005, ge=0, lt=1)
    """Triplet potentiation."""
    a2_minus: float = Field(default=0.001, ge=0, lt=1)
    """Pair depression."""
    a3_minus: float = Field(default=0.0001, ge=0, lt=1)
    """Triplet depression."""
    tau_plus_s: float = Field(default=0.1, gt=0)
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


class SynapseSection(Section):
    """The weights of the STDP layer."""

    weight_bits: int = Field(default=4, ge=1, le=16)
    """Bits a weight."""
    signed: bool = False
    """Weights span -0.5 to 0.5 instead of 0 to 1."""
    initial_low: float = Field(default=0.3, ge=0, le=1)
    """Initial weights are uniform from this share of the range..."""
    initial_high: float = Field(default=0.6, ge=0, le=1)
    """...to this one."""

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.initial_low > self.initial_high:
            raise ValueError("synapse.initial_low is above synapse.initial_high")
        return self


class NormalisationSection(Section):
    """When a neuron fires, its weights shrink if their root mean square is above a target."""

    enabled: bool = True
    """Whether they do."""
    target_rms: float = Field(default=0.22, ge=0.02, lt=1)
    """The target."""
    cap: float = Field(default=0.1, gt=0, lt=1)
    """The largest share of a weight that one spike takes."""
    band: float = Field(default=0.1, ge=0.001, le=10)
    """The cap is reached when the sum of squares is this share above its target."""


class ReadoutSection(Section):
    """The layer that turns spike counts into a class."""

    error: Literal["margin", "sigmoid-sign"] = "margin"
    """Train the label against its best rival, or every class against its own target."""
    weight_bits: int = Field(default=8, ge=2, le=16)
    """Bits a signed weight."""
    rate: float = Field(default=0.004, gt=0, lt=1)
    """Change of a weight per spike, on an error."""
    margin: float = Field(default=0.25, gt=0, le=255)
    """The lead, or the size of score, from which a sample counts as learnt."""


class TrainingSection(Section):
    """The schedule: STDP first, then the read-out on the frozen layer."""

    seed: int = Field(default=1, ge=0, lt=1 << 32)
    """Key of every random number."""
    epochs: int = Field(default=3, ge=0, le=1000)
    """Passes with STDP on."""
    readout_epochs: int = Field(default=1, ge=1, le=1000)
    """Passes for the read-out."""


class HardwareSection(Section):
    """No result depends on these."""

    lanes: int = Field(default=65, ge=1, le=1024)
    """Neurons that integrate at once; more than there are neurons are not built."""
    clock_hz: float = Field(default=75e6, ge=1e6, le=400e6)
    """The core's clock."""
    baud: int = Field(default=1_000_000, ge=1200, le=3_000_000)
    """The serial link's rate."""


class Design(Section):
    format_version: int = FORMAT_VERSION
    """Version of this file's format."""
    network: NetworkSection = NetworkSection()
    encoder: EncoderSection = EncoderSection()
    neuron: NeuronSection = NeuronSection()
    rule: RuleSection = RuleSection()
    synapse: SynapseSection = SynapseSection()
    normalisation: NormalisationSection = NormalisationSection()
    readout: ReadoutSection = ReadoutSection()
    training: TrainingSection = TrainingSection()
    hardware: HardwareSection = HardwareSection()

    @property
    def lanes(self) -> int:
        return min(self.hardware.lanes, self.network.neurons)
