"""All the benches, the quickest first."""

from collections.abc import Callable

from trispike.sim.benches import bus, close_calls, learning, link, timing, tokens
from trispike.sim.benches.rig import Rig
from trispike.support.errors import InputError, RunError

BENCHES: tuple[Callable[[Rig], None], ...] = (
    link.turns_and_refusals,
    bus.registers,
    bus.zones,
    learning.own_numbers,
    learning.batches,
    learning.evidence,
    tokens.any_packing,
    tokens.bad_tokens,
    link.new_host,
    link.resets,
    link.faulty_link,
    bus.counters,
    close_calls.spikes_by_a_hair,
    close_calls.rounding_by_a_hair,
    learning.any_numbers,
    learning.threshold_bits,
    learning.long_samples,
    learning.extremes,
    learning.long_lessons,
    learning.long_images,
    link.long_stream,
    bus.long_counts,
    timing.cycles_token,
    timing.reply_in_time,
)


def first_failure(rig: Rig) -> str | None:
    """The bench that fails, and why."""
    for bench in BENCHES:
        try:
            bench(rig)
        except (RunError, InputError) as error:
            return f"{bench.__name__}: {error}"
    return None
