"""Which networks can learn by errors, and what to change in one that cannot."""

from collections.abc import Sequence

from trispike.model.design.keys import Design
from trispike.model.plan.structure import MAX_GATED_LAYERS, LayerShape
from trispike.support.errors import InputError

GATE = 'rule.gate = "error"'


def check_gate(layer: Design, earlier: Sequence[LayerShape]) -> None:
    """Errors come back from the read-out through an unbroken run of gated, dense layers."""
    gated = sum(shape.is_gated for shape in earlier)
    if not layer.rule.is_gated:
        if gated:
            raise InputError(
                f"no error can pass it to the gated layer before; give it a rule and {GATE}"
            )
        return
    if layer.conv:
        raise InputError(f"{GATE} is for dense layers; a convolution may come before them")
    if layer.neuron.inhibition != "none":
        raise InputError(f'{GATE} needs neuron.inhibition = "none"')
    if any(shape.learns and not shape.is_gated for shape in earlier):
        raise InputError(
            f'a layer before one with {GATE} must be gated too, or have rule.kind = "none"; one '
            "that has learnt without labels can be brought in with `train --start`"
        )
    if gated == MAX_GATED_LAYERS:
        raise InputError(f"at most {MAX_GATED_LAYERS} layers can have {GATE}")


def readout_is_by_error(design: Design, before: LayerShape | None) -> bool:
    error = design.readout.error
    follows_gated = before is not None and before.is_gated
    if follows_gated and error not in ("softmax", "sigmoid-sign"):
        raise InputError(f'{GATE} needs readout.error = "softmax" or "sigmoid-sign"')
    if error == "softmax" and before and before.is_patches:
        raise InputError('behind patches, readout.error is "margin" or "sigmoid-sign"')
    by_error = follows_gated or error == "softmax"
    if design.training.halvings and not by_error:
        raise InputError(f'training.halvings needs readout.error = "softmax", or {GATE}')
    return by_error
