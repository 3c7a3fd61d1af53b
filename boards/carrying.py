"""Puts a network into a target, where the board's memories can start with contents."""

from trispike.hdl.target import Carried, Target
from trispike.model.network.file import Network
from trispike.model.network.state import loaded_items
from trispike.model.plan.quantise import quantise

ARRAYS_LOAD_IT = "an array design starts with one only if it is given to build --network"
SPRAM_IS_BLANK = (
    "this board keeps the weights in SPRAM, which has no initial contents, so a host must load "
    "the weights, the tables and the registers"
)


def carrying(network: Network | None, target: Target) -> tuple[Target, str | None]:
    """The target with the network in it, and None; or the same target, and what prevents that."""
    if network is None:
        return target, None
    if network.design.array:
        return target, ARRAYS_LOAD_IT
    if target.compact or target.is_folded:
        return target, SPRAM_IS_BLANK
    items = loaded_items(quantise(network.design), network.state)
    return target._replace(carried=Carried(items)), None
