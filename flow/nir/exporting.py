"""A network as a NIR graph, if NIR can express it. Weights are in weight ranges."""

from pathlib import Path
from typing import Any

import nir
import numpy as np

from trispike.model.network.file import Network
from trispike.model.network.synapse import weights_of
from trispike.model.plan.quantise import quantise
from trispike.model.plan.registers import Plan
from trispike.model.plan.structure import ADAPTATION_BITS, DECAY_BITS, SynapseShape
from trispike.support.errors import InputError
from trispike.support.outputs import Kind, writing

LEFT_OUT = (
    "The graph takes input spikes and gives each class's score for a step; the largest sum wins. "
    "NIR has no place for the encoder or the learning rule."
)


def export_nir(network: Network, path: str | Path) -> None:
    design, plan = network.design, quantise(network.design)
    structure = plan.structure
    network.check_finished()
    _check_expressible(network)
    nodes: list[Any] = [nir.Input(np.array([design.data_inputs]))]
    if structure.neurons:
        nodes += [_linear(structure.synapse, network.state.weights, design.encoder.bias)]
        nodes += [_neurons(network, plan)]
    is_biased = design.encoder.bias and not structure.neurons
    graph = nir.NIRGraph.from_list(
        *nodes, _linear(structure.readout, network.state.readout, is_biased)
    )
    encoder = design.encoder.model_dump(exclude={"bias"})
    graph.metadata = {"network.step_s": design.network.step_s} | {
        f"encoder.{key}": value for key, value in encoder.items()
    }
    with writing(Path(path), Kind("a NIR graph")) as temporary:
        nir.write(temporary, graph)


def _check_expressible(network: Network) -> None:
    design, neuron = network.design, network.design.neuron
    if design.conv:
        raise InputError("NIR cannot express a convolutional layer's one winner at each position")
    winner = "winner-take-all (one spike a step, which resets every membrane)"
    found = {
        winner: (
            "neuron.inhibition=none",
            neuron.inhibition == "winner" and design.network.neurons > 1,
        ),
        "a refractory period": ("neuron.refractory_s=0", neuron.refractory_s > 0),
    }
    lacks = {what: key for what, (key, applies) in found.items() if applies}
    if lacks and design.network.neurons:
        raise InputError(
            f"NIR cannot express {' or '.join(lacks)}. For a network that it can, with these "
            "weights and a new read-out: trispike train DESIGN --start NET --epochs 0 "
            + " ".join(f"--set {key}" for key in lacks.values())
            + "; then tune neuron.inference_threshold, which will need to be higher"
        )


def _linear(shape: SynapseShape, states: np.ndarray, has_bias: bool) -> Any:
    weights = (weights_of(shape, states) / 2**shape.weight_bits).astype(np.float32)
    return nir.Affine(weights[:-1].T, weights[-1]) if has_bias else nir.Linear(weights.T)


def _neurons(network: Network, plan: Plan) -> Any:
    structure, registers, tables = plan
    neuron, ones = structure.neuron, np.ones(structure.neurons, np.float32)
    adaptation = (
        network.state.adaptation.astype(np.int64) >> ADAPTATION_BITS - neuron.threshold_bits
    )
    # Half a unit higher fires alike, and does not lean on how a simulator treats a tie.
    units = registers.inference_threshold + adaptation * registers.adapt_in_inference + 0.5
    thresholds = (units / 2 ** (structure.synapse.weight_bits + neuron.fraction_bits)).astype(
        ones.dtype
    )
    lost_share = 1 - float(tables.leak[1]) / 2**DECAY_BITS if neuron.leaky else 0
    if not lost_share:
        return nir.IF(r=ones, v_threshold=thresholds)
    tau_s = network.design.network.step_s / lost_share
    return nir.LIF(tau=ones * tau_s, r=ones / lost_share, v_leak=0 * ones, v_threshold=thresholds)
