"""What the controller's program, its hardware and the host agree on. Defined once."""

from enum import IntEnum

from trispike.model.array.circuit import DAC_BITS
from trispike.model.array.section import MAX_LINES

# A selection word: a mask of rows, a mask of columns, and the gate DAC's signed code.
LINES_MASK = (1 << MAX_LINES) - 1
COLUMN_SHIFT = MAX_LINES
CODE_SHIFT = 2 * MAX_LINES
CODE_MASK = (1 << DAC_BITS) - 1

# A step word: its length in ticks, and what is on while it lasts.
TICK_BITS = 24
MAX_STEP_TICKS = (1 << TICK_BITS) - 1
GATES_SHIFT = 24
FIRST_GATE = 1 << GATES_SHIFT  # pulses the first gate of each selected cell
SECOND_GATE = 2 << GATES_SHIFT
CONNECT = 1 << 26  # without it, a step only prepares its gates for the next
LIGHT = 1 << 27
READING_SHIFT = 28

NO_CLASS_TEXT = "?"  # the camera's report of a frame that gives no evidence


class Reading(IntEnum):
    """What the meter reads in a step."""

    NONE = 0
    CURRENT = 1
    """Drives the selected rows, and reads the selected columns."""
    MONITOR = 2
    """The divider between the two DACs, at the INA226's bus input."""
    MAKER = 4
    """The INA226's register that names its maker."""
    DIE = 5
    """Its register that names the chip."""


class Port(IntEnum):
    """What the program can `put` to and `get` from. An access waits until the port is ready."""

    SELECT = 0
    """The selection word for the steps that follow."""
    STEP = 1
    """Starts a step on the tick that ends the one before."""
    READING = 2
    """The meter's result for the last step."""
    FINISH = 3
    """Ends the operation when the last step ends."""
    FAULT = 4
    """Written, it stops the operation with that `Fault`. Read, it gives the operation's fault."""
    RENEW = 5
    """A new frame or tile begins: the guard counts its pulses from zero."""
    TRIGGER = 6
    """1 if the trigger pin has risen since the last look."""
    SEEK = 7
    """Sets the address on the core's bus."""
    ITEM = 8
    """Reads or writes the core's memory at that address."""
    TOKEN = 9
    """Sends a token of a sample to the core."""
    CLASS = 10
    """The core's answer to that sample."""
    LEDS = 11
    """The class to show."""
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
    """The voltage that raises a conductance, as a selection word without cells."""
    LOWER = 2
    """The voltage that lowers it, in the same form."""
    FIRST_GAIN = 3
    """Write-verify's first guess of a pulse's ticks for each step of error, in fixed point."""
    RECOVER = 4
    PASSES = 5
    TOLERANCE = 6
    """In steps of the meter."""
    HOLD = 7
    SWING_PULSES = 8
    """How many pulses take a cell to an end of its range."""
    SWING = 9
    """The width of each of those pulses."""
    REFRESH_FIRST = 10
    EXPOSURE = 11
    ERASE = 12
    TRIGGERED = 13
    """Whether each frame waits for the trigger pin."""
    NUMBER = 14
    """The value of a frame's NUMBER token."""
    BEGIN = 15
    """The value of its BEGIN token: flags, what learns, and the label."""
    LOW = 16
    """The reading that stands for a weight of zero."""
    SLOPE = 17
    """How much the reading rises over the whole range of weights."""
    IMAGES = 18
    """How many images are in the batch, or how many frames the camera takes."""
    STEPS = 19
    """The length of the spike trains."""
    STRIDE = 20
    """How far the phase of the spike trains moves in each of those steps."""
    RESULTS = 21
    """Where in the buffer a list's readings go."""
    DONE = 22
    """A result: how many readings are complete."""
    CLASS = 23
    """A result: the last frame's class."""
    PULSES = 24
    """A result: how many pulses write-verify gave."""
    REWRITES = 25
    """A result: how often a tile had drifted and was written again."""
    SCAN_BITS = 26
    """Write-verify takes the mean of 2 ** SCAN_BITS scans."""


class Fault(IntEnum):
    """Why the controller stopped an operation. `CAUSES` explains each."""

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
