"""The system's own times against the simulator's clock."""

from dataclasses import replace

import numpy as np

from trispike.host.tokens import count_classes
from trispike.model.network.samples import NO_STEPS, Events, Learn, Sample
from trispike.model.plan.protocol import REPLY_WITHIN_CYCLES, Code
from trispike.model.plan.quantise import MOST_SPIKES_ASKED
from trispike.model.plan.structure import LAST_STEP
from trispike.sim.benches.rig import Rig, expect, expect_between

# The most cycles that the link adds to the core's: for a request, and for each word.
LINK_CYCLES = 200
CYCLES_A_TOKEN = 8
ENDLESS_STEPS = 60_000


def cycles_token(rig: Rig) -> None:
    core, _ = rig.loaded()
    for sample in rig.samples(8):
        if not rig.target.compact:  # its spikes and answers leave while it works
            sample = replace(sample, quiet=True, asks=NO_STEPS, ask_labels=NO_STEPS)
        if rig.target.structure.gated:
            sample = replace(sample, continues=False)
        before = rig.board.cycles
        tokens = rig.tokens(sample)
        (response,) = core.present_all([sample])
        elapsed = rig.board.cycles - before
        words = len(tokens) + 4 * len(response.spikes) + 2 * len(response.scores)
        least = elapsed - 2 * LINK_CYCLES - CYCLES_A_TOKEN * words
        expect_between("CYCLES", response.cycles, least, elapsed)


def reply_in_time(rig: Rig) -> None:
    """A long sample must not make the host give up."""
    structure = rig.target.built
    if not structure.has_streams or not (structure.is_clocked or structure.has_encoder):
        return
    endless = Sample(Events.of(steps=LAST_STEP), quiet=True)
    plan = rig.plan
    if not structure.is_clocked:
        image = np.full(structure.inputs, 255, np.uint8)
        endless = Sample(image, 0, Learn.BOTH, quiet=True)
        plan = plan.with_shared(steps=ENDLESS_STEPS, spikes_per_step=MOST_SPIKES_ASKED)
    core, _ = rig.loaded(plan)
    tokens = rig.tokens(endless)
    before = rig.board.cycles
    expect("classes so soon", count_classes(core.link.request(Code.STREAM, items=tokens).items), 0)
    late = rig.board.cycles - before - REPLY_WITHIN_CYCLES
    expect_between("the reply's delay", late, 0, LINK_CYCLES + CYCLES_A_TOKEN * len(tokens))
