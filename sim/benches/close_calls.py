"""Numbers chosen so that a random draw just succeeds, or just fails.

Left to chance, a draw's lowest bits decide only once in thousands of times.
"""

from collections.abc import Iterator

import numpy as np

from trispike.model.network.encoder import CERTAIN, SCALE_SHIFT
from trispike.model.network.random import Purpose, random_word
from trispike.model.network.samples import Events, Learn, Sample
from trispike.model.plan.structure import NUDGE_FRACTION_BITS, PIXEL_BITS, SAMPLE_BITS
from trispike.sim.benches.rig import Rig, expect, run_both

CALLS = 16
LEVEL = 1 << NUDGE_FRACTION_BITS


def spikes_by_a_hair(rig: Rig) -> None:
    structure = rig.target.built
    if not (rig.target.counters and structure.has_encoder):
        return
    for random, seed, number, shortfall in _calls(rig):
        pixel = int(random.integers(structure.inputs))
        grey = int(random.integers(128, 256))
        draw = random_word(seed, Purpose.ENCODE.value, number, 0, pixel, 0) % CERTAIN
        chance = CERTAIN - draw - shortfall  # the pixel spikes if draw + chance reaches CERTAIN
        scale = min(-(-(chance << PIXEL_BITS) // grey), 2 * CERTAIN - 1)
        asked = ((scale * grey) >> SCALE_SHIFT) + 1  # just enough for the cap to decide
        shared = {"poisson": 1, "steps": 1, "max_scale": scale, "spikes_per_step": asked}
        core, model = rig.loaded(rig.plan.with_shared(seed=seed, **shared))
        image = np.zeros(structure.inputs, np.uint8)
        before = core.read_counters()["input_events"]
        image[pixel] = grey
        run_both(core, model, [Sample(image, number)])
        expect("the input spikes", core.read_counters()["input_events"] - before, 1 - shortfall)


def rounding_by_a_hair(rig: Rig) -> None:
    structure = rig.target.built
    if not structure.forceable:
        return
    sizes = (structure.inputs, structure.forceable, structure.classes)
    for random, seed, number, shortfall in _calls(rig):
        source, neuron, label = (int(random.integers(size)) for size in sizes)
        stdp = random_word(seed, Purpose.POTENTIATE.value, number, 0, source, neuron)
        readout = random_word(seed, Purpose.READOUT.value, number, 0, neuron, label)
        # With its draw added, each nudge is just a whole level, or just short of one.
        a2_plus = LEVEL - stdp % LEVEL - shortfall
        rate = LEVEL - readout % LEVEL - shortfall
        plan = rig.plan.with_shared(seed=seed).with_registers(0, a2_plus=a2_plus, shrink_cap=0)
        if structure.readout.learns:
            plan = plan.with_registers(-1, rate=rate, margin=(1 << 24) - 1)
        core, model = rig.loaded(plan)
        events = Events.of([(0, source)], [(0, neuron)])
        run_both(core, model, [Sample(events, number, Learn.BOTH, label)])


def _calls(rig: Rig) -> Iterator[tuple[np.random.Generator, int, int, int]]:
    """For each call: a generator, a seed, a sample's number, and by how much to fall short."""
    random = np.random.default_rng(rig.seed)
    for call in range(CALLS):
        seed, number = (int(random.integers(1 << bits)) for bits in (32, SAMPLE_BITS))
        yield random, seed, number, call % 2
