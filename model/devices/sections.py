"""The tables of a device file that describe measured behaviour, as `fit` writes them."""

from itertools import pairwise
from math import prod
from typing import Annotated, Any, Literal, Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, field_validator, model_validator

from trispike.support.schema import Section

MAX_BETA = 60.0
MAX_PULSES = 10_000_000

Beta = Annotated[float, Field(ge=-MAX_BETA, le=MAX_BETA)]
PulseCount = Annotated[int, Field(ge=1, le=MAX_PULSES)]
Share = Annotated[float, Field(ge=0, le=1)]
Form = Literal["equations", "table"]


class Variation(Section):
    """Relative standard deviations. All but `cycle` are from one device to the next."""

    conductance: NonNegativeFloat = 0.0
    """Of the conductance as a whole."""
    response: NonNegativeFloat = 0.0
    """Of the change that a stimulus makes. With 0, the pulses' range goes with the conductance."""
    step: NonNegativeFloat = 0.0
    """Of how far one pulse takes a cell along its curve."""
    time_constant: NonNegativeFloat = 0.0
    """Of the time constants of retention, of the timing windows and of the light's decay."""
    nonlinearity: NonNegativeFloat = 0.0
    """Of each of the pulses' betas."""
    threshold: NonNegativeFloat = 0.0
    """Of a phototransistor's threshold voltage."""
    on_off_ratio: NonNegativeFloat = 0.0
    """Of a phototransistor's on/off ratio in a gate sweep."""
    cycle: NonNegativeFloat = 0.0
    """Of one update, from pulse to pulse."""


class Errors(Section):
    """What goes wrong in reading and writing."""

    read_noise: Share = 0.0
    """The standard deviation of one reading, as a share of the highest conductance."""
    stuck_off: Share = 0.0
    """The share of the cells that always read as the lowest conductance."""
    stuck_on: Share = 0.0
    """The share of the cells that always read as the highest conductance."""
    programming: Share = 0.0
    """The standard deviation that write-verify leaves, as a share of the highest conductance."""

    @model_validator(mode="after")
    def _at_most_all(self) -> Self:
        if self.stuck_off + self.stuck_on > 1:
            raise ValueError("errors.stuck_off and errors.stuck_on add up to more than 1")
        return self


class Retention(Section):
    """How a written conductance fades in the dark: by exponentials, or by a power law."""

    tau_s: tuple[PositiveFloat, ...] = Field(default=(), max_length=2)
    """One time constant, or two."""
    share: tuple[Share, ...] = ()
    """Each time constant's part of the way to rest; what they leave stays. Left out, even parts."""
    drift_exponent: float | None = Field(default=None, ge=0, le=10)
    """From `reference_s` on, the share that is left is (t / reference_s) ** -drift_exponent."""
    reference_s: PositiveFloat = 1.0
    """The time after a write at which a power law begins."""
    rest_level: float | None = Field(default=None, ge=-100, le=100)
    """Where in its range a cell ends. Left out: 0; 0.5 with two channels; no conductance at all by
    a power law."""
    amplitude: float | None = None
    """Of the measured curve: its whole fall, or by a power law its first reading."""
    baseline: float | None = None
    """Where the measured curve settles. Without `rest_level`, it says how much a cell keeps."""
    unit: Literal["A", "S", "arbitrary"] = "arbitrary"
    """The unit of the measured curve."""
    t_s: tuple[NonNegativeFloat, ...] = ()
    """With `readings`, the measured curve, to be drawn."""
    readings: tuple[float, ...] = ()
    """The measured curve's values."""

    @property
    def shares(self) -> tuple[float, ...]:
        return self.share or tuple(1 / len(self.tau_s) for _ in self.tau_s)

    @field_validator("tau_s", "share", mode="before")
    @classmethod
    def _one_or_a_list(cls, given: Any) -> Any:
        return given if isinstance(given, list | tuple) else [given]

    @model_validator(mode="after")
    def _one_law(self) -> Self:
        if bool(self.tau_s) == (self.drift_exponent is not None):
            raise ValueError("retention needs either tau_s or drift_exponent")
        if self.share and (len(self.share) != len(self.tau_s) or sum(self.share) > 1 + 1e-6):
            raise ValueError("retention needs one share for each tau_s, adding up to at most 1")
        if len(self.t_s) != len(self.readings):
            raise ValueError("retention needs one reading for each t_s")
        if self.baseline is not None and not self.amplitude:
            raise ValueError("retention.baseline needs a retention.amplitude other than 0")
        return self


class Ppf(Section):
    """Paired-pulse facilitation: second / first = baseline + sum of amplitude * exp(-dt / tau)."""

    tau_s: tuple[PositiveFloat, ...] = Field(min_length=1, max_length=2)
    """One time constant, or two."""
    amplitude: tuple[float, ...]
    """One for each time constant."""
    baseline: float = 1.0
    """The ratio at long intervals."""
    t_s: tuple[NonNegativeFloat, ...] = ()
    """With `readings`, the measured intervals and their indices, to be drawn."""
    readings: tuple[float, ...] = ()
    """The measured ratios."""

    @model_validator(mode="after")
    def _lengths_agree(self) -> Self:
        if len(self.amplitude) != len(self.tau_s) or len(self.t_s) != len(self.readings):
            raise ValueError("ppf needs one amplitude for each tau_s and one reading for each t_s")
        return self


class PulseCondition(Section):
    """The pulses in use, where they differ from those of the measured curves."""

    number: PulseCount | None = None
    """Pulses in a ramp."""
    amplitude_v: PositiveFloat | None = None
    """Their voltage."""
    width_s: PositiveFloat | None = None
    """The length of each."""
    rate_hz: PositiveFloat | None = None
    """How fast they follow each other."""


class PowerLaw(Section):
    """The range and both betas are multiplied by (value / reference) ** exponent."""

    reference: PositiveFloat
    """The value at which the curves were measured."""
    range_exponent: float = Field(ge=-4, le=4)
    """The exponent for the range."""
    beta_exponent: float = Field(ge=-4, le=4)
    """The exponent for both betas."""


class PulseScaling(Section):
    """How the curves change with each value of [pulses.condition]."""

    number: PowerLaw | None = None
    amplitude_v: PowerLaw | None = None
    width_s: PowerLaw | None = None
    rate_hz: PowerLaw | None = None


class Pulses(Section):
    """Potentiation and depression curves, by Seo et al.'s equations or as tables."""

    g_min: float
    """The lowest conductance."""
    g_max: float
    """The highest conductance."""
    unit: Literal["S", "arbitrary"] = "S"
    """The unit of `g_min`, `g_max` and the tables."""
    on_off_ratio: float | None = Field(default=None, gt=1)
    """With this, the lowest conductance is `g_max` over it, in place of `g_min`."""
    pulses_up: PulseCount
    """The pulses that cross the range upwards."""
    pulses_down: PulseCount
    """The pulses that cross the range downwards."""
    beta_p: Beta | None = None
    """The nonlinearity of potentiation; 0 for a straight line."""
    beta_d: Beta | None = None
    """The nonlinearity of depression; 0 for a straight line."""
    use: Form = "equations"
    """Whether the equations or the measured table count."""
    potentiation: tuple[float, ...] = ()
    """Rising conductances, evenly spaced from pulse 0 to `pulses_up`."""
    depression: tuple[float, ...] = ()
    """Falling conductances, evenly spaced from pulse 0 to `pulses_down`."""
    channels: Literal[1, 2] = 1
    """With 2, pulses only raise one channel and only lower the other."""
    refresh: bool = False
    """With two channels: refresh both and reprogram one when either runs out."""
    read_v: PositiveFloat | None = None
    """The voltage of a reading, for its energy."""
    read_width_s: PositiveFloat | None = None
    """The length of a reading, for its energy."""
    up_energy_j: PositiveFloat | None = None
    """The energy of a potentiating pulse."""
    down_energy_j: PositiveFloat | None = None
    """The energy of a depressing pulse."""
    endurance: float | None = Field(default=None, ge=1)
    """The pulses that a cell survives."""
    condition: PulseCondition = PulseCondition()
    scaling: PulseScaling = PulseScaling()

    @model_validator(mode="before")
    @classmethod
    def _defaults_from_tables(cls, given: Any) -> Any:
        try:
            up, down = given["potentiation"], given["depression"]
            implied = {
                "g_min": min(*up, *down),
                "g_max": max(*up, *down),
                "pulses_up": len(up) - 1,
                "pulses_down": len(down) - 1,
                "use": "equations" if "beta_p" in given else "table",
            }
        except (KeyError, TypeError):
            return given  # No usable tables: the fields' own checks say what is wrong.
        return implied | given

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.g_max <= self.g_min:
            raise ValueError("pulses.g_max must be above pulses.g_min")
        if self.on_off_ratio and self.g_max <= 0:
            raise ValueError("pulses.on_off_ratio needs a pulses.g_max above zero")
        if self.use == "equations" and None in (self.beta_p, self.beta_d):
            raise ValueError("pulses needs beta_p and beta_d, or potentiation and depression")
        for key, sign, verb in (("potentiation", 1, "rise"), ("depression", -1, "fall")):
            steps = [sign * (after - before) for before, after in pairwise(getattr(self, key))]
            if (steps or self.use == "table") and (sum(steps) <= 0 or min(steps) < 0):
                raise ValueError(
                    f"pulses.{key} must {verb} and never turn back; "
                    "`trispike fit pulses --use table` makes such a table from noisy readings"
                )
        if self.refresh and self.channels == 1:
            raise ValueError("pulses.refresh needs pulses.channels = 2")
        for key, value in self.condition:
            if value is not None and (getattr(self.scaling, key) is None or self.use == "table"):
                raise ValueError(
                    f"pulses.condition.{key} needs the equations and pulses.scaling.{key}"
                )
        return self


class Branch(Section):
    """One side of the pair window, or one kind of triplet.

    A pair gives amplitude * exp(-|dt| / tau). A triplet with successive intervals dt1 and dt2 gives
    (pair_amplitude + amplitude * exp(-dt1 / tau1)) * exp(-dt2 / tau2).
    """

    amplitude: float
    """The weight change at an interval of zero."""
    tau_s: tuple[PositiveFloat, ...]
    """One for each interval."""
    pair_amplitude: float = 0.0
    """What is left of a triplet when its first spike is long past; 0 in Li et al.'s Eq. 1."""
    use: Form = "equations"
    """Whether the equations or the measured table count."""
    intervals_s: tuple[tuple[NonNegativeFloat, ...], ...] = ()
    """The table's axes, one rising list for each interval."""
    dw: tuple[float, ...] = ()
    """The table's values, with the last interval running fastest."""


class Stdp(Section):
    """Spike-timing windows. A missing side is zero; a missing triplet acts as its last pair."""

    plus: Branch | None = None
    """Pre, then post."""
    minus: Branch | None = None
    """Post, then pre."""
    post_pre_post: Branch | None = None
    pre_post_pre: Branch | None = None

    @model_validator(mode="after")
    def _shapes_agree(self) -> Self:
        for key, branch in self:
            if branch is None:
                continue
            intervals = 1 if key in ("plus", "minus") else 2
            if len(branch.tau_s) != intervals:
                raise ValueError(f"stdp.{key}.tau_s must be a list of {intervals}")
            axes = branch.intervals_s
            if (axes or branch.use == "table") and not (
                len(axes) == intervals
                and len(branch.dw) == prod(map(len, axes)) > 0
                and all(before < after for axis in axes for before, after in pairwise(axis))
            ):
                raise ValueError(
                    f"stdp.{key}.intervals_s must hold {intervals} rising list(s), "
                    "and dw one value for each point of their grid"
                )
        return self


class Decay(Section):
    """What is left of a response after its stimulus: a sum of exponentials, and a table."""

    tau_s: tuple[PositiveFloat, ...] = Field(min_length=1, max_length=2)
    """One time constant, or two."""
    share: tuple[float, ...]
    """Each time constant's part of the whole fall."""
    amplitude: float
    """The whole fall, from the end of the stimulus to `baseline`."""
    baseline: float
    """Where the response settles."""
    unit: Literal["A", "S", "arbitrary"] = "arbitrary"
    """The unit of the amplitude, the baseline and the readings."""
    use: Form = "equations"
    """Whether the equations or the measured table count."""
    t_s: tuple[NonNegativeFloat, ...] = ()
    """The table's times."""
    readings: tuple[float, ...] = ()
    """The table's values."""

    @model_validator(mode="after")
    def _lengths_agree(self) -> Self:
        if len(self.share) != len(self.tau_s) or len(self.t_s) != len(self.readings):
            raise ValueError("decay needs one share for each tau_s and one reading for each t_s")
        return self


class Transfer(Section):
    """The figures of a gate sweep, and its first pass as a table."""

    polarity: Literal["n", "p"]
    """A positive gate turns an "n" channel on, and a negative one a "p" channel."""
    threshold_v: float
    """The mean of both directions."""
    on_off_ratio: PositiveFloat
    """The highest reading over the lowest."""
    hysteresis_v: float | None = None
    """The falling sweep's threshold less the rising one's. Charge trapping makes it positive."""
    rising_threshold_v: float | None = None
    """The threshold of the rising sweep."""
    falling_threshold_v: float | None = None
    """The threshold of the falling sweep."""
    swing_v_per_decade: PositiveFloat | None = None
    """The subthreshold swing, where it is least."""
    slope_per_v: PositiveFloat
    """The steepest slope, in `unit` per volt."""
    unit: Literal["A", "S", "arbitrary"] = "arbitrary"
    """The unit of the slope and the readings."""
    use: Form = "equations"
    """Whether the equations or the measured table count."""
    gate_v: tuple[float, ...] = ()
    """The table's gate voltages."""
    readings: tuple[float, ...] = ()
    """The table's values."""

    @model_validator(mode="after")
    def _lengths_agree(self) -> Self:
        if len(self.gate_v) != len(self.readings):
            raise ValueError("transfer needs one reading for each gate_v")
        return self


class FitRecord(Section):
    """One cell's fit. The device's own tables are the mean of the records not superseded."""

    section: Literal[
        "pulses",
        "decay",
        "retention",
        "ppf",
        "transfer",
        "variation",
        "stdp.plus",
        "stdp.minus",
        "stdp.post_pre_post",
        "stdp.pre_post_pre",
    ]
    """The table that it belongs to."""
    cell: str
    """The cell's name."""
    files: tuple[str, ...] = ()
    """The files that hold its readings."""
    digest: str = ""
    """A hash of the readings, so that the same ones never count as two cells."""
    superseded: bool = False
    """It no longer counts towards the device."""
    residual: NonNegativeFloat | None = None
    """Root mean square, as a fraction of the range."""
    poor: bool = False
    """The model does not describe the readings well."""
    unidentified: tuple[str, ...] = ()
    """Values that the readings cannot tell."""
    cycle_variation: NonNegativeFloat | None = None
    """The cell's spread from pulse to pulse."""
    values: dict[str, Any]
    """The keys of that table, for this cell alone."""
    errors: dict[str, float | tuple[float, ...]] = Field(default_factory=dict)
    """One standard error each."""
