"""Long runs of the hardware against the model."""

from typing import Any

from trispike.boards.catalogue import target_of
from trispike.boards.gates import ice40_netlist
from trispike.datasets.sources import Source
from trispike.datasets.splits import scoring_set
from trispike.flow.train import train
from trispike.host.datagram_link import DatagramLink
from trispike.host.driver import Driver
from trispike.host.link import Link, Transport
from trispike.model.design.file import with_keys
from trispike.model.design.keys import Design
from trispike.model.network.file import Network
from trispike.model.network.golden import GoldenModel
from trispike.model.network.samples import Learn, Sample
from trispike.model.plan.quantise import quantise
from trispike.sim.benches.rig import run_both
from trispike.sim.ethernet_board import ethernet_board
from trispike.sim.faulty_link import FaultyDatagrams, FaultyLink
from trispike.sim.virtual_board import virtual_board
from trispike.support.errors import RunError
from trispike.support.progress import Progress, no_progress

FAULT_CHANCE = 0.01


def gate_figures(network: Network, data: Source, images: int) -> dict[str, Any]:
    """The iCE40 netlist classifies test images, and then learns from one, as the model does."""
    target, plan = target_of(network.design), quantise(network.design)
    pixels, labels = scoring_set(data, network.design, network.history, limit=images)
    samples = [Sample(image, number) for number, image in enumerate(pixels)]
    samples.append(Sample(pixels[0], images, Learn.BOTH, int(labels[0])))
    with virtual_board(target, ice40_netlist(target)) as board:
        core, model = Driver(board, plan, network.state), GoldenModel(plan, network.state)
        *responses, _ = run_both(core, model, samples)
    predicted = [response.predicted for response in responses]
    return {
        "images": len(responses),
        "correct": int((labels == predicted).sum()),
        "spikes": sum(len(response.spikes) for response in responses),
        "cycles": board.cycles,
    }


def faulty_link_figures(
    design: Design, data: Source, images: int, progress: Progress = no_progress
) -> dict[str, Any]:
    with virtual_board(target_of(design)) as board:
        link = FaultyLink(board, FAULT_CHANCE)
        digest = _checked_digest(design, data, images, link, progress)
    return {"images": images, "frames": dict(link.counts), "state_digest": digest}


def faulty_ethernet_figures(
    design: Design, data: Source, images: int, progress: Progress = no_progress
) -> dict[str, Any]:
    with ethernet_board(target_of(design)) as board:
        datagrams = FaultyDatagrams(board, FAULT_CHANCE)
        digest = _checked_digest(design, data, images, DatagramLink(datagrams), progress)
    return {"images": images, "datagrams": dict(datagrams.counts), "state_digest": digest}


def _checked_digest(
    design: Design, data: Source, images: int, link: Link | Transport, progress: Progress
) -> str:
    """Trains one epoch over the link. The network's digest must be the one that the model gives."""
    design = with_keys(design, {"training.epochs": 1, "training.readout_epochs": 1})
    digest = train(design, data, limit=images, on=link, progress=progress).network.state_digest
    if digest != train(design, data, limit=images).network.state_digest:
        raise RunError("over a faulty link, training ends with another digest than the model's")
    return digest
