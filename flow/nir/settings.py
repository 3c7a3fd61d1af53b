"""The keys that `nir import` leaves to the user. Each takes effect or is refused."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from trispike.flow.nir.conventions import SNNTORCH, Conventions, Firing
from trispike.flow.nir.graph_file import Floats, Node
from trispike.flow.nir.rounding import MOST_BITS
from trispike.model.design.file import with_keys
from trispike.model.design.keys import Design
from trispike.support.errors import InputError

# Grey levels are rates, as in snnTorch's encoder.
ENCODER: dict[str, Any] = {
    "encoder.kind": "poisson",
    "encoder.steps": 25,
    "encoder.spikes_per_sample": 1e9,
    "encoder.max_spikes_per_step": 1.0,
}
STEP, READOUT_BITS = "network.step_s", "readout.weight_bits"
RESET, SPIKES, REFRACTORY = "neuron.reset", "neuron.spikes_per_step", "neuron.refractory_s"
BITS = "synapse.weight_bits"
LEVELS = "weight_of_a_level"  # of each kernel, in the metadata of an export
LAYER_KEYS = (RESET, SPIKES, REFRACTORY, BITS)
AT_ONCE = "subtract-now"  # for snnTorch's graphs, where "subtract" means its own, late kind
ENTRY = re.compile(r"layers\.(0|[1-9][0-9]{0,2})\.(.+)")


class Settings(NamedTuple):
    given: dict[str, Any]
    """The keys that the user has set. They come before the recorded ones."""
    recorded: dict[str, Any]
    """The keys in the metadata of a graph that Trispike exported."""
    metadata: Node

    @classmethod
    def of(cls, given: Mapping[str, Any], metadata: Mapping[str, Any]) -> "Settings":
        for key in given:
            if not _is_open(key):
                raise InputError(
                    f"{key} cannot be set; only {', '.join((STEP, *ENCODER, READOUT_BITS))}, "
                    f"sensor, hardware, and for all layers or after layers.N.: "
                    f"{', '.join(LAYER_KEYS)}"
                )
        recorded = {
            key: np.asarray(value).tolist()
            for key, value in metadata.items()
            if STEP in metadata and _is_open(key)
        }
        node = Node("metadata", "of the graph", dict(metadata))
        return cls(_checked(given, "--set"), _checked(recorded, "the graph's metadata"), node)

    @property
    def has_reset(self) -> bool:
        return RESET in self.given

    def check_layers(self, count: int, has_neurons: bool) -> None:
        for key in self.given:
            entry = ENTRY.fullmatch(key)
            if entry and int(entry[1]) >= count:
                raise InputError(f"cannot set {key}: layers count from 0, and it has {count}")
            if count and all(f"layers.{number}.{key}" in self.given for number in range(count)):
                raise InputError(f"cannot set {key}: every layer has been given its own")
            if key in LAYER_KEYS and not has_neurons:
                raise InputError(f"cannot set {key}: it has no firing neurons, only a read-out")
        kind = (ENCODER | self.recorded | self.given)["encoder.kind"]
        rate_keys = ENCODER.keys() - {"encoder.kind", "encoder.steps"}
        unused = sorted(self.given.keys() & rate_keys)
        if kind == "spikes" and unused:
            raise InputError(f"cannot set {unused[0]}: with spikes as data there is no encoder")

    def of_layer(self, number: int, key: str, default: Any = None) -> Any:
        for keys in (self.given, self.recorded):
            for name in (f"layers.{number}.{key}", key):
                if name in keys:
                    return keys[name]
        return default

    def firing(self, number: int, conventions: Conventions) -> Firing:
        usual = conventions.firing
        reset = self.of_layer(number, RESET, usual.reset)
        if reset == AT_ONCE:
            reset = "subtract"
        elif reset == "subtract" and conventions.framework == SNNTORCH:
            reset = "subtract-late"
        spikes = self.of_layer(number, SPIKES, usual.spikes_per_step)
        if reset != "subtract" and not self._is_given(number, SPIKES):
            spikes = 1
        return Firing(reset, spikes, usual.at_threshold)

    def widths(self, number: int, key: str) -> range:
        """The widths to choose from. An export's is only the least, as it may have been edited."""
        least_bits = self.of_layer(number, key, 1)
        most_bits = least_bits if self._is_given(number, key) else MOST_BITS
        return range(least_bits, most_bits + 1)

    def recorded_levels(self, number: int, kernels: int) -> Floats:
        """What one level of each kernel weighed before an export, or zeros if that is unknown."""
        levels = self.metadata.values(f"layers.{number}.{LEVELS}", default=0).ravel()
        return levels if len(levels) == kernels else np.zeros(kernels)

    def passed_on(self, has_entries: bool) -> dict[str, Any]:
        """The keys that go into the design as they are."""
        keys = {}
        for key, value in (ENCODER | self.recorded | self.given).items():
            if _bare(key) not in (*LAYER_KEYS, STEP, READOUT_BITS):
                keys[key if has_entries else _bare(key)] = value
        return keys

    def _is_given(self, number: int, key: str) -> bool:
        return key in self.given or f"layers.{number}.{key}" in self.given


def _bare(key: str) -> str:
    """Without any `layers.N.` before it."""
    entry = ENTRY.fullmatch(key)
    return entry[2] if entry else key


def _is_open(key: str) -> bool:
    if ENTRY.fullmatch(key):
        return _bare(key) in (*LAYER_KEYS, "hardware.lanes", "hardware.units")
    is_named = key in (STEP, READOUT_BITS, *ENCODER, *LAYER_KEYS)
    return is_named or key.startswith(("sensor.", "hardware."))


def _checked(keys: Mapping[str, Any], origin: str) -> dict[str, Any]:
    """Validates each key. Those of the sensor wait until the count of inputs is known."""
    checked = dict(keys)
    for key, value in keys.items():
        table, _, field = _bare(key).partition(".")
        if table != "sensor" and not (_bare(key) == RESET and value == AT_ONCE):
            design = with_keys(Design(), {_bare(key): value}, origin)
            checked[key] = getattr(getattr(design, table), field)
    return checked
