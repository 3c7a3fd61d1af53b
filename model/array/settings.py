"""What the controller's memory is loaded with: by a host, or by a bitstream that starts alone."""

import math
from collections.abc import Sequence

from trispike.model.array.circuit import TICK_S, ticks_of
from trispike.model.array.layout import LEVEL_BITS, Layout
from trispike.model.array.ports import NO_CLASS_TEXT, Given, Operation
from trispike.model.array.steps import voltage_word
from trispike.model.network.state import State, loaded_items
from trispike.model.plan.memory_map import memory_map
from trispike.model.plan.protocol import IMAGE_FLAG, QUIET_FLAG
from trispike.model.plan.registers import WORD_BITS, Plan
from trispike.support.errors import InputError

FRAME_FLAGS = IMAGE_FLAG | QUIET_FLAG


def givens(layout: Layout) -> dict[Given, int]:
    """The numbers that the design fixes. An operation adds its own to them."""
    section, circuit = layout.section, layout.circuit
    swing_pulses = math.ceil(section.full_swing_s / (circuit.max_pulse_ticks * TICK_S) - 1e-9)
    # An odd share of the steps, near the golden ratio, spreads a train's spikes evenly.
    odd_steps = (section.spike_steps * 3 // 8) | 1
    stride = odd_steps * (1 << LEVEL_BITS) // section.spike_steps
    return dict.fromkeys(Given, 0) | {
        Given.RAISE: voltage_word(circuit, section.potentiate_v),
        Given.LOWER: voltage_word(circuit, section.depress_v),
        Given.RECOVER: ticks_of(section.recover_s),
        Given.PASSES: section.passes,
        Given.HOLD: max(1, ticks_of(section.hold_s)),
        Given.SWING_PULSES: swing_pulses,
        Given.SWING: max(1, ticks_of(section.full_swing_s) // swing_pulses),
        Given.EXPOSURE: min(ticks_of(section.exposure_s), circuit.max_light_ticks),
        Given.ERASE: min(ticks_of(section.erase_s), circuit.max_pulse_ticks),
        Given.TRIGGERED: section.frame_trigger,
        Given.BEGIN: FRAME_FLAGS,
        Given.STEPS: section.spike_steps,
        Given.STRIDE: stride,
    }


def name_words(layout: Layout, names: Sequence[str]) -> list[int]:
    """A word of text for each class: its name if all names fit four bytes, or else its number."""
    fit = all(name.isprintable() and 0 < len(name.encode()) <= 4 for name in names)
    if not fit or NO_CLASS_TEXT in names:
        names = ()
    every = [*names, *map(str, range(len(names), layout.structure.classes))]
    return [int.from_bytes(name.encode().ljust(4, b"\0"), "little", signed=True) for name in every]


def check_camera(layout: Layout) -> None:
    section, inputs = layout.section, layout.structure.inputs
    if inputs != section.cell_count:
        raise InputError(
            f"a {section.rows}x{section.columns} camera needs a network of {section.cell_count} "
            f"inputs, not {inputs}"
        )


def carried_words(layout: Layout, plan: Plan, state: State, names: Sequence[str]) -> dict[int, int]:
    """The words, by address, with which the controller loads the core and runs as a camera.

    `Procedures.load_network` reads the network's blocks.
    """
    check_camera(layout)
    stream = []
    for name, values in loaded_items(plan, state).items():
        memory, items = memory_map(plan.structure)[name], values.ravel().tolist()
        bits = memory.block.bits
        in_a_word = WORD_BITS // bits
        stream += [len(items), memory.address, bits, (1 << bits) - 1]
        for at in range(0, len(items), in_a_word):
            packed = items[at : at + in_a_word]
            stream.append(sum(item << (place * bits) for place, item in enumerate(packed)))
    stream.append(0)
    regions = layout.regions
    if len(stream) > len(regions["carried"]):
        raise InputError(
            "to carry this network, array.memory_words must be at least "
            f"{regions['carried'].start + len(stream)}"
        )
    given = givens(layout) | {Given.OPERATION: Operation.BOOT}
    parts = {"given": list(given.values()), "names": name_words(layout, names), "carried": stream}
    return {
        address: int(word)
        for name, words in parts.items()
        for address, word in enumerate(words, regions[name].start)
    }
