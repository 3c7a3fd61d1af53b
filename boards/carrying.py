"""Whether a board's memories can start with a network in them."""

from trispike.hdl.target import Carried, Target
from trispike.model.network.file import Network
from trispike.model.network.state import loaded_items
from trispike.model.plan.quantise import quantise


def why_not_carried(network: Network, target: Target) -> str | None:
    if network.design.array:
        return (
            "an array design's controller loads the core itself; give the network to "
            "build --network"
        )
    if target.compact or target.is_folded:
        return (
            "this board keeps the weights in SPRAM, which has no initial contents, so a host must "
            "load the whole network"
        )
    return None


def carrying(network: Network, target: Target) -> Target:
    """The target with the network in it, or else as it is."""
    if why_not_carried(network, target):
        return target
    return target._replace(carried=Carried(loaded_items(quantise(network.design), network.state)))
