"""Adapts a preset to a data set of images or of signals."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from trispike.datasets.sources import Source
from trispike.flow.choosing.images import choose_for_images
from trispike.flow.choosing.signals import choose_for_signals
from trispike.flow.choosing.trials import Choice, Template
from trispike.model.design.effect import check_effect
from trispike.model.design.file import is_network_file, load_design
from trispike.model.design.layers import design_is_gated
from trispike.support.errors import InputError
from trispike.support.progress import Progress, no_progress


def choose_design(
    preset: str | Path,
    data: Source,
    overrides: Mapping[str, Any] | None = None,
    *,
    progress: Progress = no_progress,
) -> Choice:
    """Looks only at the data's training part. The `overrides` are kept, and the rest suits them."""
    if is_network_file(preset):
        raise InputError(f"{preset} is a trained network; --data fits a preset or a design file")
    design = load_design(preset)
    if design.layers:
        raise InputError(f"--data fits designs of one hidden layer, and {preset} has [[layers]]")
    template = Template(preset, design, dict(overrides or {}))
    if design.encoder.takes_images:
        choice = choose_for_images(template, data, progress)
    elif design_is_gated(design):
        choice = choose_for_signals(template, data, progress)
    else:
        raise InputError(f"{preset} takes neither images nor labels; use the preset signal")
    check_effect(choice.design, template.overrides)
    return choice
