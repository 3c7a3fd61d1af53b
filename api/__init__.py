"""Trispike's public API. Everything under the subpackages may change between releases."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from trispike.boards.build import build as build
    from trispike.model.design_file import load_design as load_design
    from trispike.model.network import load_network as load_network
    from trispike.model.samples import Events as Events
    from trispike.model.samples import Learn as Learn
    from trispike.model.samples import Sample as Sample
    from trispike.support.errors import InputError as InputError
    from trispike.support.errors import RunError as RunError
    from trispike.tasks.backends import open_core as open_core
    from trispike.tasks.data.event_camera import tonic_events as tonic_events
    from trispike.tasks.evaluate import evaluate as evaluate
    from trispike.tasks.generate import generate as generate
    from trispike.tasks.nir.exporting import export_nir as export_nir
    from trispike.tasks.nir.importing import import_nir as import_nir
    from trispike.tasks.synapse import synapse as synapse
    from trispike.tasks.train import train as train
    from trispike.tasks.verify import verify as verify

# Imported on first use, so that the model and the driver need neither Amaranth nor cocotb.
_HOMES = {
    "build": "boards.build",
    "load_design": "model.design_file",
    "load_network": "model.network",
    "open_core": "tasks.backends",
    "tonic_events": "tasks.data.event_camera",
    "import_nir": "tasks.nir.importing",
    "export_nir": "tasks.nir.exporting",
    **dict.fromkeys(("InputError", "RunError"), "support.errors"),
    **dict.fromkeys(("Events", "Learn", "Sample"), "model.samples"),
    **{name: f"tasks.{name}" for name in ("evaluate", "generate", "synapse", "train", "verify")},
}


def __dir__() -> list[str]:
    return sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"trispike has no attribute {name}")
    return getattr(importlib.import_module(f"trispike.{_HOMES[name]}"), name)
