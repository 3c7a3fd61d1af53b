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
    for random, seed, number, shortfall in (
        _calls(rig) if rig.target.counters and structure.has_encoder else ()
    ):
        pixel, grey = int(random.integers(structure.inputs)), int(random.integers(128, 256))
        draw = random_word(seed, Purpose.ENCODE.value, number, 0, pixel, 0) % CERTAIN
        scale = min(-(-(CERTAIN - draw - shortfall << PIXEL_BITS) // grey), 2 * CERTAIN - 1)
        asked = (scale * grey >> SCALE_SHIFT) + 1  # just enough for the cap to decide
        shared = {"poisson": 1, "steps": 1, "max_scale": scale, "spikes_per_step": asked}
        core, model = rig.loaded(rig.plan.with_shared(seed=seed, **shared))
        image, before = np.zeros(structure.inputs, np.uint8), core.read_counters()["input_events"]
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
        a2_plus, rate = (LEVEL - word % LEVEL - shortfall for word in (stdp, readout))
        plan = rig.plan.with_shared(seed=seed).with_registers(0, a2_plus=a2_plus, shrink_cap=0)
        if structure.readout.learns:
            plan = plan.with_registers(-1, rate=rate, margin=(1 << 24) - 1)
        core, model = rig.loaded(plan)
        events = Events.of([(0, source)], [(0, neuron)])
        run_both(core, model, [Sample(events, number, Learn.BOTH, label)])


def _calls(rig: Rig) -> Iterator[tuple[np.random.Generator, int, int, int]]:
    random = np.random.default_rng(rig.seed)
    for call in range(CALLS):
        seed, number = (int(random.integers(1 << bits)) for bits in (32, SAMPLE_BITS))
        yield random, seed, number, call % 2
