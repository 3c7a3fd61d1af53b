"""The encoder of signed readings in integers. Its table is kept with the first layer's."""

import numpy as np

from trispike.model.design.keys import Design
from trispike.model.plan.protocol import VALUE_BITS
from trispike.model.plan.registers import LayerPlan
from trispike.model.plan.structure import READING_BITS, SignalShape
from trispike.support.errors import InputError

MAX_CHANNELS = 1 << (VALUE_BITS - READING_BITS)  # a token holds a reading and its channel


def with_signal_encoder(design: Design, first: LayerPlan) -> LayerPlan:
    encoder, channels = design.encoder, design.channels
    if not encoder.takes_readings:
        return first
    name = f'encoder.kind = "{encoder.kind}"'
    per_channel = encoder.inputs_per_channel
    if encoder.bias or first.shape.is_patches:
        raise InputError(f"{name} takes neither encoder.bias nor a layer of patches")
    if design.network.inputs % per_channel:
        raise InputError(
            f"{name} makes {per_channel} inputs of each channel, so network.inputs = "
            f"{design.network.inputs} must be a multiple of {per_channel}"
        )
    if channels > MAX_CHANNELS:
        raise InputError(f"{channels} channels are over the limit of {MAX_CHANNELS}")
    is_levels = encoder.kind == "levels"
    rows = np.array(encoder.edges) if is_levels else np.reshape(encoder.delta, (-1, 1))
    if len(rows) not in (1, channels):
        raise InputError(
            f"encoder.{'edges' if is_levels else 'delta'} is for {len(rows)} channels, but "
            f"network.inputs = {design.network.inputs} means {channels}; "
            f"{len(rows) * per_channel} fits"
        )
    edges = np.resize(rows, channels * rows.shape[1]).astype(np.int64)
    return first._replace(
        shape=first.shape._replace(signal=SignalShape(channels, per_channel if is_levels else 0)),
        tables=first.tables._replace(edges=edges),
    )
