"""`train`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from trispike.cli.networks import energy_keys, speed_line
from trispike.cli.options import (
    ClassesOption,
    DataOption,
    DesignArgument,
    DeviceOption,
    FileOption,
    LimitOption,
    OnOption,
    SetOption,
    design_from,
    overrides_from,
    split_list,
)
from trispike.cli.output import JsonOption, messages, report
from trispike.cli.progress import progress_bar
from trispike.support.errors import InputError
from trispike.support.outputs import check_output

if TYPE_CHECKING:
    from trispike.flow.curve import Point
    from trispike.flow.train import Training
    from trispike.model.design.keys import Design
    from trispike.model.network.file import Network

BAR_WIDTH = 30  # characters, at an accuracy of 100%
# Setting one of these on a trained network asks for its STDP layers to learn again.
STDP_SCHEDULE = {"training.epochs", "training.stdp_samples"}


def train(
    design: DesignArgument,
    data: DataOption,
    output: FileOption,
    epochs: Annotated[int | None, typer.Option(help="Sets training.epochs.")] = None,
    seed: Annotated[int | None, typer.Option(help="Sets training.seed.")] = None,
    limit: LimitOption = None,
    classes: ClassesOption = "",
    start: Annotated[
        Path | None, typer.Option(metavar="NET", help="Begin with this network's hidden layers.")
    ] = None,
    curve: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also draw the learning curve, as a PNG.")
    ] = None,
    on: OnOption = "model",
    assignments: SetOption = None,
    device: DeviceOption = None,
    as_json: JsonOption = False,
) -> None:
    """Train a network, or go on training one. If interrupted, the same command resumes.

    Example: trispike train tiny --device seo-hybrid --data excerpt -o net.npz
    """
    from trispike.flow.curve import Point, draw_curve
    from trispike.flow.train import train
    from trispike.lab.device_report import device_report
    from trispike.model.design.device_keys import Use
    from trispike.model.design.file import is_network_file
    from trispike.model.network.file import NETWORK_FILE, load_network

    check_output(output, NETWORK_FILE, design, data, device, start)
    if curve:
        _check_curve_path(curve, output)
    shorthands = {"training.epochs": epochs, "training.seed": seed}
    known = None  # the trained network to go on from
    keep_layer = None
    if is_network_file(design):
        keys = overrides_from(assignments, device, shorthands)
        trained, chosen = _network_and_design(design, keys)
        if not start:  # with --start, the file only gives the design
            known = trained.rescheduled(chosen)
            if keys.keys() & STDP_SCHEDULE:
                keep_layer = False
    else:
        chosen = design_from(design, assignments, device, shorthands, use=Use.TRAINING)
    points: list[Point] = []

    def show(point: Point) -> None:
        points.append(point)
        messages.print(_curve_line(point))

    with progress_bar() as progress:
        training = train(
            known or chosen,
            data,
            output,
            classes=split_list(classes),
            limit=limit,
            on=on,
            start=load_network(start) if start else None,
            keep_layer=keep_layer,
            progress=progress,
            curve=show,
        )
    history = training.network.history
    result = {"network": output, **_training_keys(training)}
    result["curve"] = [point._asdict() for point in points]
    lines = [f"Trained on {history.samples} samples, and wrote {output}"]
    if known and (new_classes := history.class_names[len(known.history.class_names) :]):
        lines.append(f"New classes: {', '.join(new_classes)}")
    if curve:
        draw_curve(points, curve)
        lines.append(f"Drew the learning curve into {curve}")
    lines += _network_lines(training)
    if training.cycles_per_sample and training.clock_hz:
        result["cycles_per_sample"] = training.cycles_per_sample
        lines.append(speed_line(training.cycles_per_sample, training.clock_hz))
    if device_use := device_report(chosen):
        result |= {"device": device_use._asdict(), "forgetting": training.forgetting}
        result |= energy_keys(training.energy)
        lines += device_use.lines()
        if training.energy:
            lines += training.energy.lines()
        if on.lower() != "model":
            lines.append("Only the model counts a training's reads, pulses and joules")
    if training.forgetting:
        lines.append(f"The device would forget faster than it learns: {training.forgetting}.")
    if training.collapse:
        lines.append(f"Learning has collapsed: {training.collapse}.")
    report(as_json, result, lines)


def _network_and_design(path: str, keys: dict[str, Any]) -> tuple["Network", "Design"]:
    """A trained network with any further outputs, and its design with the user's other keys."""
    from trispike.flow.going_on import with_outputs
    from trispike.model.design.device_keys import Use
    from trispike.model.design.effect import check_device_keys
    from trispike.model.design.file import with_hardware
    from trispike.model.network.file import load_network

    network = load_network(path)
    other_keys = dict(keys)
    if "network.classes" in keys:
        network = with_outputs(network, other_keys.pop("network.classes"))
    design = with_hardware(network.design, other_keys, ("hardware", "training"))
    check_device_keys(design, other_keys, Use.TRAINING)
    return network, design


def _training_keys(training: "Training") -> dict[str, Any]:
    network = training.network
    scale = network.scale
    return {
        "samples": network.history.samples,
        "scale": scale.model_dump(include={"black", "white"}) if scale else None,
        "state_digest": network.state_digest,
        "dead_neurons": training.dead_neurons,
        "collapsed": training.collapse is not None,
        "collapse": training.collapse,
        "classes": network.history.class_names,
    }


def _network_lines(training: "Training") -> list[str]:
    from trispike.flow.health import last_layer_neurons

    network = training.network
    lines = []
    if network.scale and (network.scale.black, network.scale.white) != (0, 255):
        lines.append(f"Scale: {network.scale}")
    if neurons := last_layer_neurons(network):
        layers = network.design.layers
        where = f" in layers.{len(layers) - 1}" if layers else ""
        lines.append(f"Dead neurons{where}: {training.dead_neurons} of {neurons}")
    return [*lines, f"State digest: {network.state_digest}"]


def _check_curve_path(path: Path, network: Path) -> None:
    from trispike.flow.curve import CURVE

    if path.suffix.lower() != ".png" or path.resolve() == network.resolve():
        raise InputError(f"--curve takes the name of a .png file of its own, not {path}")
    check_output(path, CURVE)


def _curve_line(point: "Point") -> str:
    """A point's figures and a bar. Printed one below another, the bars draw the learning curve."""
    figures = f"training {point.training_accuracy:6.1%}"
    drawn = point.training_accuracy
    if point.validation_accuracy is not None:
        drawn = point.validation_accuracy
        figures += f", validation {drawn:6.1%}"
    return f"Pass {point.passes:5.1f}: {figures} {'#' * round(drawn * BAR_WIDTH)}"
