"""How much of a device's accuracy is the device's."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from trispike.flow.evaluate import Evaluation, evaluate
from trispike.flow.train import train
from trispike.model.design.file import load_design
from trispike.support.errors import InputError
from trispike.support.progress import Progress, no_progress

VARIANTS: dict[str, dict[str, Any]] = {
    "device": {},
    "ideal": {"device.name": ""},
    "device_without_normalisation": {"normalisation.enabled": False},
    "untrained": {"training.epochs": 0},
}


def compare(
    source: str,
    overrides: dict[str, Any],
    data: str | Path,
    classes: Sequence[str] = (),
    limit: int | None = None,
    progress: Progress = no_progress,
) -> dict[str, Evaluation]:
    """Trains each variant on the model, with the same seed, and scores it on the test images."""
    designs = {name: load_design(source, overrides | keys) for name, keys in VARIANTS.items()}
    if designs["device"].device.content is None:
        raise InputError("compare needs a device; name one with --device")
    scores = {}
    for name, design in designs.items():

        def shown(activity: str, done: int, total: int, variant: str = name) -> None:
            progress(f"{variant}: {activity}", done, total)

        network = train(design, data, classes=classes, limit=limit, progress=shown).network
        scores[name] = evaluate(network, data, progress=shown)
    return scores
