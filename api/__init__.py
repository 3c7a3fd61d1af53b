"""Trispike's public API. Everything under the subpackages may change between releases."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from trispike.boards.build import build as build
    from trispike.datasets.event_camera import tonic_events as tonic_events
    from trispike.flow.backends import open_core as open_core
    from trispike.flow.choosing.choose import choose_design as choose_design
    from trispike.flow.devices import aged as aged
    from trispike.flow.devices import mapped as mapped
    from trispike.flow.evaluate import evaluate as evaluate
    from trispike.flow.generate import generate as generate
    from trispike.flow.learner import Learner as Learner
    from trispike.flow.nir.exporting import export_nir as export_nir
    from trispike.flow.nir.importing import import_nir as import_nir
    from trispike.flow.stream import Stream as Stream
    from trispike.flow.train import train as train
    from trispike.flow.verify import verify as verify
    from trispike.lab.array.session import classify_on_array as classify_on_array
    from trispike.lab.array.session import open_array as open_array
    from trispike.lab.fitting.fit import fit as fit
    from trispike.lab.synapse import synapse as synapse
    from trispike.model.design.file import load_design as load_design
    from trispike.model.network.batches import Batch as Batch
    from trispike.model.network.file import load_network as load_network
    from trispike.model.network.samples import Events as Events
    from trispike.model.network.samples import Learn as Learn
    from trispike.model.network.samples import Sample as Sample
    from trispike.studies.commands import compare as compare
    from trispike.studies.commands import sweep as sweep
    from trispike.support.errors import InputError as InputError
    from trispike.support.errors import RunError as RunError

# Each name's module. It is imported on first use, so that a program that only runs the model or
# the driver loads neither Amaranth nor cocotb.
_MODULES = {
    "build": "boards.build",
    "tonic_events": "datasets.event_camera",
    "open_core": "flow.backends",
    "choose_design": "flow.choosing.choose",
    "aged": "flow.devices",
    "mapped": "flow.devices",
    "evaluate": "flow.evaluate",
    "generate": "flow.generate",
    "Learner": "flow.learner",
    "export_nir": "flow.nir.exporting",
    "import_nir": "flow.nir.importing",
    "Stream": "flow.stream",
    "train": "flow.train",
    "verify": "flow.verify",
    "classify_on_array": "lab.array.session",
    "open_array": "lab.array.session",
    "fit": "lab.fitting.fit",
    "synapse": "lab.synapse",
    "load_design": "model.design.file",
    "Batch": "model.network.batches",
    "load_network": "model.network.file",
    "Events": "model.network.samples",
    "Learn": "model.network.samples",
    "Sample": "model.network.samples",
    "compare": "studies.commands",
    "sweep": "studies.commands",
    "InputError": "support.errors",
    "RunError": "support.errors",
}


def __dir__() -> list[str]:
    return sorted(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"trispike has no attribute {name}")
    return getattr(importlib.import_module(f"trispike.{_MODULES[name]}"), name)
