"""Why a key of [device], of [faults] or of the device file would change nothing in a command."""

from enum import Flag, auto

from trispike.model.design.faults import NEEDED_VALUES, device_layers, faults_in_effect
from trispike.model.design.keys import Design
from trispike.model.design.layers import hidden_layers
from trispike.model.devices.cells import retention_of
from trispike.model.devices.device import TABLES, Device
from trispike.model.devices.energy import reading_cost
from trispike.model.devices.timing import device_timing
from trispike.model.plan.device_rule import timing_of


class Use(Flag):
    """What a command does with a design."""

    TRAINING = auto()
    SCORING = auto()
    MAPPING = auto()
    HARDWARE = auto()
    ANY = TRAINING | SCORING | MAPPING | HARDWARE


LEARNING = Use.TRAINING | Use.HARDWARE
# A network file keeps these for its later scores, so they also count in training.
REPORTS = Use.TRAINING | Use.SCORING | Use.MAPPING
# By the start of a key: the commands that it bears on, and what it does. The first match counts.
USES = {
    ("faults.programming", "errors.programming"): (Use.MAPPING, "`map` and `eval --device`"),
    ("faults.age_s",): (Use.SCORING | Use.MAPPING | Use.HARDWARE, "a network that has learnt"),
    ("pulses.read_",): (REPORTS, "the count of energy"),
    ("pulses.up_energy_j", "pulses.down_energy_j", "pulses.endurance"): (
        Use.TRAINING,
        "the count of a training's pulses",
    ),
    ("pulses.g_m", "pulses.on_off_ratio", "pulses.unit", "pulses.condition", "pulses.scaling"): (
        Use.ANY,
        "",
    ),
    (
        "faults.cycle",
        "variation.cycle",
        "variation.step",
        "variation.nonlinearity",
        "pulses.",
        "stdp.",
        "phototransistor.traps",
        "phototransistor.carriers",
    ): (LEARNING, "learning"),
}
# By the start of a key: the switch of [faults] that must be on. The first match counts.
SWITCHES = {
    "variation.cycle": "cycle",
    "variation.": "spread",
    "errors.read_noise": "read_noise",
    "errors.stuck": "stuck",
    "errors.programming": "programming",
    "retention.": "retention",
    "faults.age_s": "retention",
}
ONLY_IN_THE_ARRAY = (
    "decay",
    "transfer",
    "ppf",
    "variation.threshold",
    "variation.on_off_ratio",
    "phototransistor.channel.noise_amplitude",
)
# Keys that need timing windows, and keys that set the lowest conductance.
OF_WINDOWS = ("rule", "amplitude", "interval_steps")
OF_THE_OFF_STATE = ("pulses.g_min", "pulses.g_max", "pulses.on_off_ratio")


def is_of_the_device_file(key: str) -> bool:
    table, _, inner = key.partition(".")
    return table == "device" and inner.partition(".")[0] in TABLES


def idle_because(design: Design, key: str, use: Use) -> str | None:
    """The end of "it has no effect, as ...", or None if the key has an effect."""
    if not key.startswith(("device.", "faults.")) or key == "device.name":
        return None
    device, name = design.device.content, key.removeprefix("device.")
    if device is None:
        return "there is no device"
    if name in OF_WINDOWS:
        return None if device_timing(device) else f"{device.name} has no timing windows"
    if name in ("readout", "fixed_layers") and not device.pulses:
        return f"{device.name} has no conductance curves"
    if "." not in name and name not in TABLES:
        return None
    if design.array and use == Use.ANY and not name.startswith("faults."):
        return None  # the virtual array may be made of this device
    if name.startswith(ONLY_IN_THE_ARRAY):
        return "a network does not use it; only the virtual array does"
    for starts, (uses, what) in USES.items():
        if name.startswith(starts):
            if not use & uses:
                return f"it bears only on {what}"
            break
    return _unused(design, device, name, use)


def _unused(design: Design, device: Device, name: str, use: Use) -> str | None:
    has_windows = any(map(timing_of, hidden_layers(design)))
    if name.startswith(("stdp", "phototransistor")):
        is_replaced = name.startswith("phototransistor") and device.stdp and device.pulses
        return None if has_windows and not is_replaced else "no layer learns by those windows"
    if not device_layers(design):
        return "no layer's weights are on the device"
    for start, switch in SWITCHES.items():
        if name.startswith(start):
            if not getattr(design.faults, switch):
                return f"faults.{switch} is false"
            break
    table, _, switch = name.partition(".")
    # A switch that is set to false has done what was asked, whether or not the fault was there.
    is_asked_for = table == "faults" and switch in NEEDED_VALUES and getattr(design.faults, switch)
    if is_asked_for and switch not in faults_in_effect(design):
        return f"{device.name} has no {NEEDED_VALUES[switch]}"
    if name == "faults.age_s" and not retention_of(device):
        return f"{device.name} has no [retention] table, which `trispike fit retention` makes"
    if name == "faults.seed" and not _has_cells(design):
        return "the cells are identical"
    if name == "variation.nonlinearity" and not device.pulses:
        return f"{device.name} has no conductance curves"
    if name == "variation.time_constant" and not (has_windows or retention_of(device)):
        return f"{device.name} has neither timing windows nor a [retention] table"
    if name.startswith("pulses."):
        return _unused_of_pulses(design, device, name, use)
    return None


def _unused_of_pulses(design: Design, device: Device, name: str, use: Use) -> str | None:
    pulses = device.pulses
    assert pulses is not None
    if name == "pulses.g_min" and pulses.on_off_ratio:
        return "pulses.on_off_ratio takes its place"
    if name.startswith("pulses.beta") and pulses.use == "table":
        return 'pulses.use is "table"'
    if name in ("pulses.potentiation", "pulses.depression") and pulses.use == "equations":
        return 'pulses.use is "equations"'
    if name in ("pulses.pulses_up", "pulses.pulses_down") and pulses.condition.number:
        return "pulses.condition.number takes its place"
    if name.startswith("pulses.read_") and not reading_cost(device):
        return "a reading's energy needs a voltage, a width, and conductances in siemens"
    if name in OF_THE_OFF_STATE and not (use & REPORTS and reading_cost(device)):
        if not design.faults.on_off:
            return "faults.on_off is false"
        if pulses.g_min > 0 and "on_off" not in faults_in_effect(design):
            return "the lowest conductance is subtracted exactly, without spread or noise"
    return None


def _has_cells(design: Design) -> bool:
    return bool({"spread", "read_noise", "stuck", "programming"} & {*faults_in_effect(design)})
