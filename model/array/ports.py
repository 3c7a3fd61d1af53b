"""What the controller's program, its hardware and the host agree on. Defined once."""

from enum import IntEnum

from trispike.model.array.circuit import DAC_BITS
from trispike.model.array.section import MAX_LINES

# A selection word: a mask of rows, a mask of columns, and the gate DAC's signed code.
COLUMN_SHIFT = MAX_LINES
CODE_SHIFT = 2 * MAX_LINES
CODE_MASK = (1 << DAC_BITS) - 1

# A step word: its length in ticks, and what is on while it lasts.
TICK_BITS = 24
MAX_STEP_TICKS = (1 << TICK_BITS) - 1
FIRST_GATE = 1 << 24  # of each selected cell
SECOND_GATE = 1 << 25
CONNECT = 1 << 26  # without it, a step only prepares its gates for the next
LIGHT = 1 << 27
READING_SHIFT = 28

NO_CLASS_TEXT = "?"  # the camera's report of a frame that gives no evidence


class Reading(IntEnum):
    NONE = 0
    CURRENT = 1
    """Drives the selected rows, and reads the selected columns."""
    MONITOR = 2
    """The divider between the two DACs, at the INA226's bus input."""
    MAKER = 4
    DIE = 5


class Port(IntEnum):
    """Of the controller. An access waits until the port is ready."""

    SELECT = 0
    """The selection word for the steps that follow."""
    STEP = 1
    """Starts a step on the tick that ends the one before."""
    READING = 2
    FINISH = 3
    """Ends the operation when the last step ends."""
    FAULT = 4
    RENEW = 5
    """A new frame or programming: the guard counts its pulses from zero."""
    TRIGGER = 6
    """1 if the trigger pin has risen since the last look."""
    SEEK = 7
    """This and the next are the core's bus."""
    ITEM = 8
    TOKEN = 9
    CLASS = 10
    LEDS = 11
    TEXT = 12
    """A byte for the serial port."""


class Operation(IntEnum):
    NONE = 0
    BOOT = 1
    SELF_TEST = 2
    SCAN = 3
    PLAY = 4
    PROGRAM = 5
    MULTIPLY = 6
    FLAT_FIELD = 7
    FRAME = 8
    CAMERA = 9
    INFER = 10


class Given(IntEnum):
    """The first words of the memory: an operation's numbers. Times are in ticks."""

    OPERATION = 0
    RAISE = 1
    """This and the next are selection words without cells."""
    LOWER = 2
    FIRST_GAIN = 3
    RECOVER = 4
    PASSES = 5
    TOLERANCE = 6
    HOLD = 7
    SWING_PULSES = 8
    SWING = 9
    REFRESH_FIRST = 10
    EXPOSURE = 11
    ERASE = 12
    TRIGGERED = 13
    NUMBER = 14
    BEGIN = 15
    LOW = 16
    """The reading that stands for a weight of zero..."""
    SLOPE = 17
    """...and its rise over the range of weights."""
    IMAGES = 18
    STEPS = 19
    STRIDE = 20
    RESULTS = 21
    """Where in the buffer a list's readings go."""
    DONE = 22
    """Out: the readings that are complete."""
    CLASS = 23
    PULSES = 24
    """Out: pulses of write-verify."""
    REWRITES = 25
    """Out: how often a tile had drifted and was written again."""
    SCAN_BITS = 26
    """Write-verify takes the mean of two to this power scans."""


class Fault(IntEnum):
    NONE = 0
    NO_ACKNOWLEDGE = 1
    BUS_LOW = 2
    CONVERSION = 3
    OVERRANGE = 4
    VOLTAGE = 5
    WIDTH = 6
    PULSES = 7
    HOST_SILENT = 8
    SWITCH_CHAIN = 9
    ABORTED = 10
    CHIP_ID = 11
    GATE_DAC = 12
    READ_DAC = 13
    DACS_SWAPPED = 14
    NO_LIGHT = 15
    DECAY = 16


FAULT_BITS = 5
CAUSES = {
    Fault.NO_ACKNOWLEDGE: "the INA226 does not acknowledge; check its supply, SCL, SDA, and A0 "
    "and A1 against array.meter_address",
    Fault.BUS_LOW: "SCL or SDA is held low; check the pull-up resistors, and look for a short",
    Fault.CONVERSION: "the INA226's conversion did not end",
    Fault.OVERRANGE: "a reading is saturated, or over array.max_current_a; look for a short, or "
    "lower array.feedback_ohm or array.read_v",
    Fault.VOLTAGE: "a gate voltage is outside array.min_gate_v and array.max_gate_v",
    Fault.WIDTH: "a pulse is longer than array.max_pulse_s or array.max_light_s",
    Fault.PULSES: "the operation has more gate pulses than array.max_pulses",
    Fault.HOST_SILENT: "the host was silent for longer than array.host_timeout_s",
    Fault.SWITCH_CHAIN: "the 74HC595 chain does not return what it is sent; check that every "
    "chip is there, and the wire from the last QH' to shift_return",
    Fault.ABORTED: "the host stopped the operation",
    Fault.CHIP_ID: "the chip at array.meter_address is no INA226",
    Fault.GATE_DAC: "the gate DAC7311 does not follow its code; check its supply, gate_din, "
    "dac_sclk, dac_sync_n and the monitor divider",
    Fault.READ_DAC: "the read DAC7311 does not give array.read_v; check its supply, read_din "
    "and array.supply_v",
    Fault.DACS_SWAPPED: "gate_din and read_din, or the monitor's resistors, are swapped",
    Fault.NO_LIGHT: "most cells do not answer the light; check the source, and that the scene "
    "of the flat field is blank and bright",
    Fault.DECAY: "the cells do not hold their weights within array.tolerance for long enough to "
    "read them; their retention is too short, or they need more array.passes",
}

# The host's view, in one zone of the bus: the memory from 0, and a register above it.
ZONE = 13
CONTROL = 1 << 16
"""Written, it is a `Command`. Read, it is the fault and these flags."""
BUSY = 1 << FAULT_BITS
LATE = 2 << FAULT_BITS  # a conversion outlasted its data sheet's maximum, and delayed what followed


class Command(IntEnum):
    DRIVE = 1
    """Start, and stop if the host goes silent."""
    RELEASE = 2
    """Start, and run on without a host."""
