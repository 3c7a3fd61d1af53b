"""Everything that the controller does, in a subset of Python.

Run as it is, this is the golden model. `hdl/array/compiler.py` turns the same source into the
controller's ROM. Values are 32-bit integers, and both factors of a product must fit 16 bits.

Time passes only in steps. The program computes while a step runs, so a long computation starts
with an empty step that outlasts it, such as `self.put(Port.STEP, 2)`. Then the model and the
hardware agree on every tick.

A variable costs a word of memory and some instructions, so few intermediate values have names.
`Layout` says what the regions of the memory hold.
"""

from typing import Protocol

from trispike.model.array import circuit as chips
from trispike.model.array.layout import LEVEL_BITS, Layout
from trispike.model.array.ports import (
    CODE_MASK,
    CODE_SHIFT,
    COLUMN_SHIFT,
    CONNECT,
    FIRST_GATE,
    LIGHT,
    NO_CLASS_TEXT,
    READING_SHIFT,
    SECOND_GATE,
    Fault,
    Given,
    Operation,
    Port,
    Reading,
)
from trispike.model.plan.memory_map import Zone, memory_map
from trispike.model.plan.protocol import NO_CLASS, VALUE_BITS, Token
from trispike.model.plan.structure import PIXEL_BITS, SynapseShape, index_bits

FIRST_COLUMN = 1 << COLUMN_SHIFT
GAIN_BITS = 8  # fraction bits of write-verify's ticks per step of error
MAX_GAIN = (1 << 15) - 1
FLAT_BITS = 12  # fraction bits of the flat field's gains
WHITE = (1 << PIXEL_BITS) - 1
LEAST_WHITE = 16  # a cell that gives less in full light is left black
# A frame is blank unless a cell rises above both the meter's noise and what the last frame left.
LEAST_SIGNAL = 8  # in steps of the meter
LEAST_LEVEL = 8  # in grey levels
IMAGES_PER_CHECK = 8  # between two scans that look for drift in a tile
MAX_SPIKE_STEPS = 16
LEVEL_MASK = (1 << LEVEL_BITS) - 1
CODE_FIELD = CODE_MASK << CODE_SHIFT
NUMBER_MASK = (1 << VALUE_BITS) - 1
LEAST_TESTED_SWING = 64  # of the monitor's steps; narrower gate limits cannot test the gate DAC
GATE_SHARE = 2 / 3  # of the monitor's voltage; the rest is the read DAC's


class Ports(Protocol):
    def put(self, port: Port, value: int) -> None: ...

    def get(self, port: Port) -> int: ...


class Procedures:
    """The controller's program. A cell's index is row * columns + column.

    `__init__` is not compiled: what it works out are the program's constants.
    """

    def __init__(self, layout: Layout, memory: memoryview, ports: Ports) -> None:
        section, structure, circuit = layout.section, layout.structure, layout.circuit
        self.put, self.get = ports.put, ports.get

        def region(name: str) -> memoryview:
            return memory[layout.regions[name].start : layout.regions[name].stop]

        self.given, self.names, self.buffer = region("given"), region("names"), region("buffer")
        self.dark, self.reading, self.flat = region("dark"), region("reading"), region("flat")
        self.target, self.error, self.gain = region("target"), region("error"), region("gain")
        self.status, self.carried = region("status"), region("carried")

        self.rows, self.columns, self.cells = section.rows, section.columns, section.cell_count
        self.all_cells = circuit.all_cells
        self.max_pulse_ticks = circuit.max_pulse_ticks
        self.is_hybrid = section.gates_per_cell == 2
        self.lowering_gate = SECOND_GATE if self.is_hybrid else FIRST_GATE

        # The step words of the four kinds of reading.
        ticks = circuit.reading_ticks
        self.current_step = (Reading.CURRENT << READING_SHIFT) | CONNECT | ticks
        self.monitor_step = (Reading.MONITOR << READING_SHIFT) | ticks
        self.maker_step = (Reading.MAKER << READING_SHIFT) | ticks
        self.die_step = (Reading.DIE << READING_SHIFT) | ticks

        # What the monitor should read: its swing between the gate's limits, and its level at 0 V.
        self.lowest_code, self.highest_code = circuit.gate_limits
        per_code = section.supply_v / (1 << chips.DAC_BITS) / chips.BUS_STEP_V
        self.expected_swing = round((self.highest_code - self.lowest_code) * GATE_SHARE * per_code)
        self.expected_middle = round(
            (chips.DAC_MIDDLE + circuit.read_code * (1 - GATE_SHARE)) * per_code
        )

        self.inputs, self.classes = structure.inputs, structure.classes
        self.neurons = structure.first.kernels
        self.synapse: SynapseShape = structure.first.synapse
        self.readout: SynapseShape = structure.readout.synapse
        self.weight_mask = (1 << self.synapse.weight_bits) - 1
        self.readout_mask = (1 << self.readout.weight_bits) - 1
        self.weight_column_bits = memory_map(structure)["weights"].block.column_bits
        self.readout_column_bits = memory_map(structure)["readout"].block.column_bits
        self.groups = layout.groups
        self.record_words = layout.record_words
        self.leaders = layout.leaders
        # A leader is one word: its charge, shortened if need be, above its number.
        self.neuron_bits = index_bits(self.neurons)
        charge_bits = (2 * chips.FULL_SCALE * MAX_SPIKE_STEPS * self.groups).bit_length()
        self.dropped_bits = max(0, charge_bits + self.neuron_bits - 31)

    def main(self) -> None:
        """A fault starts the program again from here, with the pins already safe."""
        operation, fault = self.given[Given.OPERATION], self.get(Port.FAULT)
        self.given[Given.OPERATION] = Operation.NONE  # so that no reset can repeat it
        if fault:
            self.say(ord("!") | ((ord("@") + fault) << 8))  # "!A" for fault 1
        elif operation == Operation.SELF_TEST:
            self.self_test()
        elif operation == Operation.SCAN:
            self.scan()
        elif operation == Operation.PLAY:
            self.play()
        elif operation == Operation.PROGRAM:
            self.program()
        elif operation == Operation.MULTIPLY:
            self.accumulate(self.buffer[0], 1)
        elif operation == Operation.FLAT_FIELD:
            self.flat_field()
        elif operation == Operation.FRAME:
            self.frame()
        elif operation == Operation.INFER:
            self.infer()
        elif operation:  # CAMERA or BOOT
            if operation == Operation.BOOT:
                self.load_network()
                self.self_test()
            self.camera()
        self.put(Port.FINISH, 0)

    def measure(self, selection: int, step: int) -> int:
        self.put(Port.SELECT, selection)
        self.put(Port.STEP, step)
        return self.get(Port.READING)

    def pulse(self, selection: int, gate: int, ticks: int) -> None:
        """Returns as the pulse begins. The tick before it sets the DAC and the switches."""
        self.put(Port.SELECT, selection)
        self.put(Port.STEP, gate | 1)
        self.put(Port.STEP, gate | ticks | CONNECT)

    def say(self, text: int) -> None:
        """Sends a word's bytes to the serial port as a line, from the lowest until none is left."""
        while text:
            self.put(Port.TEXT, text)
            text = (text >> 8) & 0xFFFFFF
        self.put(Port.TEXT, ord("\r"))
        self.put(Port.TEXT, ord("\n"))

    def self_test(self) -> None:
        """No switch closes. A DAC cannot be read back, so the INA226 measures both."""
        self.get(Port.TRIGGER)  # forgets an earlier edge
        maker = self.measure(0, self.maker_step)
        die = self.measure(0, self.die_step)
        if maker != chips.MAKER_ID or (die >> chips.REVISION_BITS) != chips.DIE_ID:
            self.put(Port.FAULT, Fault.CHIP_ID)
        if self.expected_swing > LEAST_TESTED_SWING:
            swing = self.measure((self.highest_code & CODE_MASK) << CODE_SHIFT, self.monitor_step)
            swing -= self.measure((self.lowest_code & CODE_MASK) << CODE_SHIFT, self.monitor_step)
            if swing < self.expected_swing // 4:
                self.put(Port.FAULT, Fault.GATE_DAC)
            if swing < self.expected_swing * 7 // 8:
                self.put(Port.FAULT, Fault.DACS_SWAPPED)
            if swing > self.expected_swing * 9 // 8:
                self.put(Port.FAULT, Fault.READ_DAC)
        middle = self.measure(0, self.monitor_step)
        if middle < self.expected_middle * 15 // 16 or middle > self.expected_middle * 17 // 16:
            self.put(Port.FAULT, Fault.READ_DAC)

    def scan(self) -> None:
        """Column by column: first with no row, for the dark reading, and then each cell."""
        for column in range(self.columns):
            column_bit = FIRST_COLUMN << column
            self.dark[column] = self.measure(column_bit, self.current_step)
            row_bit = 1
            for cell in range(column, self.cells, self.columns):
                self.reading[cell] = (
                    self.measure(column_bit | row_bit, self.current_step) - self.dark[column]
                )
                self.given[Given.DONE] += 1
                row_bit += row_bit

    def play(self) -> None:
        """Runs the list of steps in the buffer, in the form that `steps.blocks_of` gives it."""
        at = 0
        while self.buffer[at]:
            block = at
            for _ in range(self.buffer[block]):
                at = block + 2
                while at < self.buffer[block + 1]:
                    self.put(Port.SELECT, self.buffer[at])
                    self.put(Port.STEP, self.buffer[at + 1])
                    if self.buffer[at + 1] >> READING_SHIFT:
                        place = self.given[Given.RESULTS] + self.given[Given.DONE]
                        self.buffer[place] = self.get(Port.READING)
                        self.given[Given.DONE] += 1
                    at += 2

    def program(self) -> None:
        """Leaves each cell's status: 2 if off target after writing, plus 1 if so after the hold."""
        if self.is_hybrid and self.given[Given.REFRESH_FIRST]:
            self.refresh(self.all_cells)
            self.put(Port.STEP, self.given[Given.RECOVER])
        self.write_verify(self.judge())
        self.put(Port.STEP, self.given[Given.HOLD])
        self.judge()

    def judge(self) -> int:
        """Scans, and returns the largest error. A cell with a negative target is left alone."""
        self.scan()
        if self.given[Given.SCAN_BITS]:
            self.average()
        worst = 0
        for cell in range(self.cells):
            self.put(Port.STEP, 1)
            size = self.miss(cell)
            if size < 0:
                size = -size
            if size > worst:
                worst = size
            is_off = ((self.given[Given.TOLERANCE] - size) >> 31) & 1  # the difference's sign
            self.status[cell] = ((self.status[cell] << 1) & 2) | is_off
        return worst

    def average(self) -> None:
        """Adds more scans to the last one. Their sums are in the buffer, which starts at 0."""
        for _ in range((1 << self.given[Given.SCAN_BITS]) - 1):
            self.put(Port.STEP, 2)
            for cell in range(self.cells):
                self.buffer[cell] += self.reading[cell]
            self.scan()
        self.put(Port.STEP, 4)
        for cell in range(self.cells):
            # Twice the mean keeps one more bit, by which the mean is rounded.
            doubled = ((self.buffer[cell] + self.reading[cell]) << 1) >> self.given[Given.SCAN_BITS]
            self.reading[cell], self.buffer[cell] = (doubled + 1) >> 1, 0

    def miss(self, cell: int) -> int:
        if self.target[cell] < 0:
            return 0
        return self.target[cell] - self.reading[cell]

    def write_verify(self, worst: int) -> None:
        """Passes over all cells, so that they share one wait and mend each other's disturbance."""
        passes = 0
        # Half the tolerance is kept for noise and for the decay that follows.
        while worst > (self.given[Given.TOLERANCE] >> 1) and passes < self.given[Given.PASSES]:
            cell = 0
            for row in range(self.rows):
                for column in range(self.columns):
                    self.put(Port.STEP, 1)
                    if not passes:
                        self.error[cell] = 0
                        self.gain[cell] = self.given[Given.FIRST_GAIN]
                    self.correct(cell, (FIRST_COLUMN << column) | (1 << row))
                    cell += 1
            self.put(Port.STEP, self.given[Given.RECOVER])
            worst = self.judge()
            passes += 1

    def correct(self, cell: int, selection: int) -> None:
        """One pulse as wide as the error times a gain, which each cell learns for itself.

        `before` is the error before the last pulse: negative if that pulse overshot, and 0 if there
        was none.
        """
        size = self.miss(cell)
        before, gain = self.error[cell], self.gain[cell]
        self.error[cell] = size
        voltage, gate = self.given[Given.RAISE], FIRST_GATE
        if size < 0:
            size, before = -size, -before
            voltage, gate = self.given[Given.LOWER], self.lowering_gate
        if size <= (self.given[Given.TOLERANCE] >> 2):
            self.error[cell] = 0
            return
        if before <= 0:
            if before:
                gain -= gain >> 1
            # Near an end of the range, what suits one direction is far too much for the other.
            if gain > self.given[Given.FIRST_GAIN]:
                gain = self.given[Given.FIRST_GAIN]
        elif size + size > before:  # The last pulse took off less than half of the error.
            if self.is_hybrid and gain == MAX_GAIN and self.is_stalled(before - size, size):
                self.refresh(selection)  # A channel has run out; the next passes reprogram.
                self.error[cell] = 0
                return
            gain += gain
            if gain > MAX_GAIN:
                gain = MAX_GAIN
        self.gain[cell] = gain
        width = ((size * gain) >> GAIN_BITS) + 1
        if width > self.max_pulse_ticks:
            width = self.max_pulse_ticks
        self.given[Given.PULSES] += 1
        self.pulse(selection | voltage, gate, width)

    def is_stalled(self, progress: int, size: int) -> int:
        if progress < (size >> 3) and progress < self.given[Given.TOLERANCE]:
            return 1
        return 0

    def refresh(self, selection: int) -> None:
        """Returns both channels of a hybrid synapse to their start, by the opposite voltages."""
        for _ in range(self.given[Given.SWING_PULSES]):
            voltage = -self.given[Given.RAISE] & CODE_FIELD
            self.pulse(selection | voltage, FIRST_GATE, self.given[Given.SWING])
            voltage = -self.given[Given.LOWER] & CODE_FIELD
            self.pulse(selection | voltage, SECOND_GATE, self.given[Given.SWING])

    def accumulate(self, levels: int, charges_at: int) -> None:
        """Drives each row by a spike train at its level's rate, and sums each column's current.

        `levels` holds `LEVEL_BITS` for each row. The sums go to the buffer, from `charges_at` on.
        """
        phase = 0
        for _ in range(self.given[Given.STEPS]):
            spikes, rest = 0, levels
            for row in range(self.rows):
                if (rest & LEVEL_MASK) > phase:
                    spikes |= 1 << row
                rest >>= LEVEL_BITS
            for column in range(self.columns):
                current = self.measure((FIRST_COLUMN << column) | spikes, self.current_step)
                self.buffer[charges_at + column] += current - self.dark[column]
            phase = (phase + self.given[Given.STRIDE]) & LEVEL_MASK

    def infer(self) -> None:
        """Classifies the buffer's images, and writes each tile once for the whole batch.

        Each image has a record of `Layout.record_words`, whose first word becomes its class.
        """
        end = self.given[Given.IMAGES] * self.record_words
        for neuron in range(0, self.neurons, self.columns):
            for group in range(self.groups):
                self.load_tile(group * self.rows, neuron)
                self.put(Port.RENEW, 0)
                self.write_verify(self.judge())
                unchecked = 0
                for at in range(0, end, self.record_words):
                    self.accumulate(self.buffer[at + group], at + self.groups)
                    unchecked += 1
                    if unchecked == IMAGES_PER_CHECK or at + self.record_words == end:
                        self.keep_tile(end - at - self.record_words)
                        unchecked = 0
            for at in range(self.groups, end, self.record_words):
                self.rank(at, neuron)
        self.given[Given.DONE] = 0
        for at in range(0, end, self.record_words):
            self.buffer[at] = self.decide(at + self.groups + self.columns)
            self.given[Given.DONE] += 1

    def load_tile(self, first_input: int, first_neuron: int) -> None:
        """Turns one tile of the core's weights into the cells' targets."""
        cell = 0
        for row in range(first_input, first_input + self.rows):
            for column in range(first_neuron, first_neuron + self.columns):
                self.put(Port.STEP, 1)
                level = 0
                if row < self.inputs and column < self.neurons:
                    self.put(
                        Port.SEEK, (row << self.weight_column_bits) | column | Zone.WEIGHTS.base
                    )
                    level = self.get(Port.ITEM)
                    if self.synapse.channels == 2:  # The weight is the mean of both channels.
                        high = level >> self.synapse.weight_bits
                        level = ((level & self.weight_mask) + high) >> 1
                if self.target[cell] >= 0:
                    rise = (level * self.given[Given.SLOPE]) >> self.synapse.weight_bits
                    self.target[cell] = rise + self.given[Given.LOW]
                cell += 1

    def keep_tile(self, is_still_needed: int) -> None:
        """Refuses readings from a tile that has drifted far, and rewrites one that begins to."""
        worst = self.judge()
        if worst > (self.given[Given.TOLERANCE] << 1):
            self.put(Port.FAULT, Fault.DECAY)
        if is_still_needed and worst > self.given[Given.TOLERANCE]:
            self.given[Given.REWRITES] += 1
            self.write_verify(worst)

    def rank(self, charges_at: int, neuron: int) -> None:
        """Sorts these columns' neurons into an image's leaders, and clears their charges."""
        leaders_at = charges_at + self.columns
        for at in range(charges_at, leaders_at):
            self.put(Port.STEP, 1)
            entry = ((self.buffer[at] >> self.dropped_bits) << self.neuron_bits) | neuron
            self.buffer[at] = 0
            for place in range(leaders_at, leaders_at + self.leaders):
                if entry > self.buffer[place] and neuron < self.neurons:
                    entry, self.buffer[place] = self.buffer[place], entry
            neuron += 1

    def decide(self, leaders_at: int) -> int:
        """The network's read-out, as if the leaders had fired three times, twice and once."""
        best, winner, is_tie = -1, 0, 1
        for label in range(self.classes):
            self.put(Port.STEP, 2)
            score, partial_sum = 0, 0
            for place in range(leaders_at, leaders_at + self.leaders):
                neuron = self.buffer[place] & ((1 << self.neuron_bits) - 1)
                self.put(
                    Port.SEEK, (neuron << self.readout_column_bits) | label | Zone.READOUT.base
                )
                level = self.get(Port.ITEM)
                if self.readout.channels == 2:
                    high = level >> self.readout.weight_bits
                    level = ((level & self.readout_mask) + high) >> 1
                partial_sum += level
                score += partial_sum  # so each leader counts once more than the next
            if label and score != best:
                is_tie = 0
            if score > best:
                best, winner = score, label
        if is_tie:  # These neurons have learnt no class.
            winner = NO_CLASS
        self.put(Port.LEDS, winner)
        return winner

    def expose(self) -> None:
        """Leaves what the light added to each cell in `error`, and starts to erase."""
        self.put(Port.RENEW, 0)
        while self.given[Given.TRIGGERED] and not self.get(Port.TRIGGER):
            self.put(Port.STEP, 1)
        self.scan()
        self.put(Port.STEP, 2)
        for cell in range(self.cells):
            self.error[cell] = self.reading[cell]
        self.put(Port.STEP, self.given[Given.EXPOSURE] | LIGHT)
        self.scan()
        if self.given[Given.ERASE]:
            selection = self.given[Given.LOWER] | self.all_cells
            self.pulse(selection, self.lowering_gate, self.given[Given.ERASE])
        else:
            self.put(Port.STEP, self.given[Given.RECOVER])
        for cell in range(self.cells):
            self.error[cell] = self.reading[cell] - self.error[cell]

    def flat_field(self) -> None:
        """Finds, from a blank scene, the gain that makes each cell read white."""
        self.expose()
        blind = 0
        for cell in range(self.cells):
            gain, bit = 0, 1 << 15
            if self.error[cell] < LEAST_WHITE:
                blind, bit = blind + 1, 0
            while bit:  # a division, one bit at a time
                if (gain | bit) * self.error[cell] < (WHITE << FLAT_BITS):
                    gain |= bit
                bit >>= 1
            self.flat[cell] = gain
        if blind > self.cells // 2:
            self.put(Port.FAULT, Fault.NO_LIGHT)
        self.put(Port.STEP, self.given[Given.RECOVER])

    def frame(self) -> None:
        """Leaves the pixels in `gain`. The network works while the array is being erased."""
        self.expose()
        self.given[Given.CLASS] = NO_CLASS
        if self.develop():
            self.classify()
        self.put(Port.LEDS, self.given[Given.CLASS])
        self.put(Port.STEP, self.given[Given.RECOVER])

    def develop(self) -> int:
        """Turns the signals into pixels, and returns whether any is more than noise."""
        is_lit = 0
        for cell in range(self.cells):
            level = 0
            if self.error[cell] > 0:
                level = (self.error[cell] * self.flat[cell]) >> FLAT_BITS
            if level > WHITE:
                level = WHITE
            if level >= LEAST_LEVEL and self.error[cell] >= LEAST_SIGNAL:
                is_lit = 1
            self.gain[cell] = level
        return is_lit

    def classify(self) -> None:
        self.put(Port.TOKEN, self.given[Given.NUMBER] | Token.NUMBER.of())
        self.put(Port.TOKEN, self.given[Given.BEGIN] | Token.BEGIN.of())
        for cell in range(self.cells):
            if self.gain[cell]:
                self.put(Port.TOKEN, (cell << PIXEL_BITS) | self.gain[cell] | Token.PIXEL.of())
        self.put(Port.TOKEN, Token.END.of())
        self.given[Given.CLASS] = self.get(Port.CLASS)

    def camera(self) -> None:
        """Takes a flat field, and then as many frames as given; with 0, for ever."""
        self.flat_field()
        left = self.given[Given.IMAGES]
        while left or not self.given[Given.IMAGES]:
            self.frame()
            name = ord(NO_CLASS_TEXT)
            if self.given[Given.CLASS] < self.classes:
                name = self.names[self.given[Given.CLASS]]
            self.say(name)
            self.given[Given.NUMBER] = (self.given[Given.NUMBER] + 1) & NUMBER_MASK
            left -= 1

    def load_network(self) -> None:
        """Writes the carried network into the core, one block for each of the core's memories.

        A block starts with four words: its count of items, their address, their width in bits and
        the mask of that width. The items follow, packed into words. A count of 0 ends the blocks.
        """
        at = 0
        while self.carried[at]:
            block, at = at, at + 4
            self.put(Port.SEEK, self.carried[block + 1])
            word, bits_left = 0, 0
            for _ in range(self.carried[block]):
                if bits_left < self.carried[block + 2]:
                    word, bits_left = self.carried[at], 32
                    at += 1
                self.put(Port.ITEM, word & self.carried[block + 3])
                word >>= self.carried[block + 2]
                bits_left -= self.carried[block + 2]
