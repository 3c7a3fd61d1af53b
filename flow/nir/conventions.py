"""What a NIR graph does not record: the step that it was trained at, and how its neurons reset."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from trispike.flow.nir.graph_file import Node
from trispike.support.errors import InputError

SNNTORCH_STEP_S = 1e-4


def check_known(chain: list[Node], keys: Mapping[str, Any], is_own_export: bool) -> None:
    """A wrong guess at either would give another network, and nothing would show it."""
    leaky = [node for node in chain if node.kind in ("LIF", "LI")]
    unknown = [node for node in leaky if not _is_snntorchs(node)]
    if unknown and "network.step_s" not in keys:
        raise InputError(
            f"{unknown[0]} depends on the step that it was trained at, which the graph does not "
            "record; give it, as in --set network.step_s=0.001 for Norse's usual one"
        )
    reset = keys.get("neuron.reset")
    if reset not in (None, "zero"):
        raise InputError(f"neuron.reset = {reset}: the core's neurons reset only to zero")
    plain = [node for node in chain if node.kind == "IF"]
    if plain and not (reset or is_own_export):
        raise InputError(
            f"the graph does not record how {plain[0]} resets. Sinabs subtracts the threshold, "
            "which the core cannot; if yours resets to zero, add --set neuron.reset=zero"
        )


def _is_snntorchs(node: Node) -> bool:
    """snnTorch's exporter always writes r = tau / 0.1 ms."""
    try:
        return np.allclose(node.content.r * SNNTORCH_STEP_S, node.content.tau, 1e-4, 0)
    except (TypeError, ValueError):
        return False
