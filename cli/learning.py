"""`train`, `eval`, `map`, `stream` and `synapse`. They import late, so that --help is quick."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from trispike.cli.options import (
    ClassesOption,
    DataOption,
    DesignArgument,
    DeviceOption,
    FileOption,
    LimitOption,
    NetworkArgument,
    OnOption,
    SetOption,
    design_from,
    overrides_from,
    split_list,
)
from trispike.cli.output import JsonOption, messages, report
from trispike.cli.progress import progress_bar
from trispike.support.errors import InputError
from trispike.support.outputs import Kind, check_output

if TYPE_CHECKING:
    from trispike.flow.curve import Point
    from trispike.flow.energy import Energy
    from trispike.flow.evaluate import Evaluation
    from trispike.model.network.file import Network

SATURATED = "a potential, a current or a score stopped at the end of its range"
BAR_WIDTH = 30
SURE_SHARE = 0.95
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
    from trispike.flow.curve import CURVE, Point, draw_curve
    from trispike.flow.going_on import with_outputs
    from trispike.flow.health import last_neurons
    from trispike.flow.train import train
    from trispike.lab.device_report import device_report
    from trispike.model.design.device_keys import Use
    from trispike.model.design.effect import check_device_keys
    from trispike.model.design.file import is_network_file, with_hardware
    from trispike.model.network.file import NETWORK_FILE, load_network

    check_output(output, NETWORK_FILE, design, data, device, start)
    if curve:
        _check_curve_path(curve, CURVE, output)
    shorthands = {"training.epochs": epochs, "training.seed": seed}
    known, keep_layer = None, None
    if is_network_file(design):
        keys = overrides_from(assignments, device, shorthands)
        known = load_network(design)
        if "network.classes" in keys:
            known = with_outputs(known, keys.pop("network.classes"))
        chosen = with_hardware(known.design, keys, ("hardware", "training"))
        check_device_keys(chosen, keys, Use.TRAINING)
        if not start:
            known = known.rescheduled(chosen)
            keep_layer = False if keys.keys() & STDP_SCHEDULE else None
    else:
        chosen = design_from(design, assignments, device, shorthands, use="training")
    points: list[Point] = []

    def show(point: Point) -> None:
        points.append(point)
        messages.print(_curve_line(point))

    with progress_bar() as progress:
        network, dead, collapse, cycles, clock_hz, energy, forgetting = train(
            known if known and not start else chosen,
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
    scale = network.scale
    result: dict[str, Any] = {
        "network": output,
        "samples": network.history.samples,
        "scale": scale.model_dump(include={"black", "white"}) if scale else None,
        "state_digest": network.state_digest,
        "dead_neurons": dead,
        "collapsed": collapse is not None,
        "collapse": collapse,
        "classes": network.history.class_names,
        "curve": [point._asdict() for point in points],
    }
    lines = [f"Trained on {network.history.samples} samples, and wrote {output}"]
    names = network.history.class_names
    if known and not start and (new := names[len(known.history.class_names) :]):
        lines.append(f"New classes: {', '.join(new)}")
    if curve:
        draw_curve(points, curve)
        lines.append(f"Drew the learning curve into {curve}")
    if scale and (scale.black, scale.white) != (0, 255):
        lines.append(f"Scale: {scale}")
    if neurons := last_neurons(network):
        where = f" in layers.{len(chosen.layers) - 1}" if chosen.layers else ""
        lines.append(f"Dead neurons{where}: {dead} of {neurons}")
    lines.append(f"State digest: {network.state_digest}")
    if cycles and clock_hz:
        result["cycles_per_sample"] = cycles
        lines.append(_speed(cycles, clock_hz))
    if use := device_report(chosen):
        result |= {"device": use._asdict(), "forgetting": forgetting, **_energy_keys(energy)}
        lines += use.lines()
        lines += energy.lines() if energy else []
        if on.lower() != "model":
            lines.append("Only the model counts a training's reads, pulses and joules")
    if forgetting:
        lines.append(f"The device would forget faster than it learns: {forgetting}.")
    if collapse:
        lines.append(f"Learning has collapsed: {collapse}.")
    report(as_json, result, lines)


def _energy_keys(energy: "Energy | None") -> dict[str, Any]:
    return {"energy_j": energy.energy_j, "energy": energy._asdict()} if energy else {}


def _check_curve_path(path: Path, kind: Kind, network: Path) -> None:
    if path.suffix.lower() != ".png" or path.resolve() == network.resolve():
        raise InputError(f"--curve takes the name of a .png file of its own, not {path}")
    check_output(path, kind)


def _curve_line(point: "Point") -> str:
    """One below another, their bars are the learning curve."""
    figures, drawn = f"training {point.training_accuracy:6.1%}", point.training_accuracy
    if point.validation_accuracy is not None:
        drawn = point.validation_accuracy
        figures += f", validation {drawn:6.1%}"
    return f"Pass {point.passes:5.1f}: {figures} {'#' * round(drawn * BAR_WIDTH)}"


def evaluate(
    network: NetworkArgument,
    data: DataOption,
    limit: LimitOption = None,
    classes: ClassesOption = "",
    validation: Annotated[
        bool,
        typer.Option("--validation", help="Score the val part, or what train --limit left out."),
    ] = False,
    on: OnOption = "model",
    assignments: SetOption = None,
    output: Annotated[
        Path | None,
        typer.Option("-o", "--output", metavar="DIR", help="Write each prediction, and pictures."),
    ] = None,
    sample: Annotated[
        int | None,
        typer.Option(min=0, help="With -o, draw this sample's spikes and membranes. [default: 0]"),
    ] = None,
    device: Annotated[
        str | None, typer.Option(help="First write the network onto this device, as `map` does.")
    ] = None,
    after: Annotated[
        float | None,
        typer.Option(
            metavar="SECONDS", help="Score it after its device has had this long to forget."
        ),
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Score a network on samples that have not trained it.

    Example: trispike eval net.npz --data excerpt
    """
    from trispike.datasets.splits import unseen_samples
    from trispike.flow.devices import aged
    from trispike.flow.evaluate import lead_of_right_answers, score

    if sample is not None and not output:
        raise InputError("--sample chooses the sample that -o DIR draws; give -o too")
    loaded = _finished_network(network, assignments, device)
    loaded = loaded if after is None else aged(loaded, after)
    if output:
        from trispike.flow import results  # Matplotlib loads slowly

        paths = results.result_paths(output, network)
    with progress_bar() as progress:
        picked = split_list(classes)
        unseen = unseen_samples(data, loaded.design, loaded.history, picked, limit, validation)
        if output:
            results.check_drawn_sample(unseen, sample or 0)
        evaluation = score(loaded, unseen, on, progress)
    result = {key: value for key, value in evaluation._asdict().items() if value is not None}
    del result["predictions"]
    result |= {
        "confusion": evaluation.confusion.tolist(),
        "classes": loaded.history.class_names,
        "vote_accuracy": evaluation.vote_accuracy,
    }
    lines = _score_lines(evaluation)
    if evaluation.energy:
        result |= _energy_keys(evaluation.energy) | _cell_keys(loaded)
        lines += [_cells_line(loaded), *evaluation.energy.lines()]
    if lead := lead_of_right_answers(evaluation.predictions, SURE_SHARE):
        result["usual_lead"] = lead
        if validation:
            lines.append(f"{SURE_SHARE:.0%} of the right answers lead by {lead} or more")
    if output:
        results.write_results(loaded, unseen, evaluation, sample or 0, paths)
        result["files"] = paths
        lines.append(f"Wrote into {output}: {', '.join(path.name for path in paths.values())}")
    report(as_json, result, lines)


def map_network(
    network: NetworkArgument,
    device: Annotated[str, typer.Option(help="A device preset or a fitted file.")],
    output: FileOption,
    assignments: SetOption = None,
    as_json: JsonOption = False,
) -> None:
    """Write a network that was trained without a device, or imported, onto one.

    Example: trispike map net.npz --device seo-hybrid -o mapped.npz
    """
    from trispike.model.network.file import NETWORK_FILE

    check_output(output, NETWORK_FILE, network, device)
    if output.resolve() == network.resolve():
        raise InputError(
            f"{output} holds the exact weights, which would be lost; name another file"
        )
    written = _finished_network(network, assignments, device)
    written.save(output)
    result = {"network": output, "state_digest": written.state_digest, **_cell_keys(written)}
    report(as_json, result, [_cells_line(written), f"Wrote {output}"])


def _cell_keys(network: "Network") -> dict[str, Any]:
    from trispike.lab.device_report import faults_in_reading

    return {"faults": faults_in_reading(network.design), "after_s": network.design.faults.age_s}


def _cells_line(network: "Network") -> str:
    from trispike.lab.device_report import cells_line

    return cells_line(network.design)


def _finished_network(
    path: Path, assignments: list[str] | None, device: str | None = None
) -> "Network":
    """With a `device`, it is written onto that."""
    from trispike.flow.devices import mapped
    from trispike.model.design.device_keys import Use
    from trispike.model.design.effect import check_device_keys
    from trispike.model.design.file import parse_overrides, with_hardware
    from trispike.model.network.file import load_network

    network = load_network(path)
    network.check_finished()
    keys = parse_overrides(assignments or ())
    if device is not None:
        return mapped(network, device, keys)
    design = with_hardware(network.design, keys)
    check_device_keys(design, keys, Use.SCORING)
    return replace(network, design=design)


def _score_lines(score: "Evaluation") -> list[str]:
    by_vote = "" if score.vote_accuracy is None else f", {score.vote_accuracy:.2%} by vote"
    scored = f"{score.samples} held-out samples"
    if score.labelled_steps:
        scored = f"the {score.labelled_steps:,} labelled steps of {scored}"
    lines = [f"On {scored}: {score.accuracy:.2%} by the read-out{by_vote}"]
    if score.unknown is not None:
        lines.append(f'{score.unknown} got "unknown", which is right only for a class never learnt')
    if score.unanswered:
        lines.append(f"{score.unanswered} gave no evidence and got no class; they count as wrong")
    if score.saturated:
        lines.append(f"In {score.saturated} of them {SATURATED}")
    by_layer = " + ".join(f"{spikes:,.1f}" for spikes in score.layer_spikes) or "0"
    lines.append(
        f"A sample takes {by_layer} spikes and {score.synaptic_operations:,.0f} synaptic operations"
    )
    if score.counted_samples < score.samples:
        lines[-1] += f", as the model counts them in {score.counted_samples} of the samples"
    if score.cycles_per_sample and score.clock_hz and score.link_s_per_sample:
        lines += [
            _speed(score.cycles_per_sample, score.clock_hz),
            f"Link: {score.link_s_per_sample * 1e6:,.1f} us a sample at "
            f"{(score.wire_bits_per_s or 0) / 1e6:g} Mbit/s, "
            f"{score.wire_share:.0%} of the wire's rate",
        ]
    return lines


def stream(
    network: NetworkArgument,
    recording: Annotated[
        Path,
        typer.Argument(
            metavar="FILE", help="A signal's table, an .npy [step, channel], or events."
        ),
    ],
    output: FileOption,
    every: Annotated[int, typer.Option(min=1, help="Steps from one answer to the next.")] = 1,
    on: OnOption = "model",
    assignments: SetOption = None,
    as_json: JsonOption = False,
) -> None:
    """Run one long recording through a network, with no reset, and write its answers as CSV.

    Example: trispike stream net.npz recording.csv -o answers.csv
    """
    from trispike.flow.stream_file import ANSWERS, stream_file

    check_output(output, ANSWERS, network, recording)
    loaded = _finished_network(network, assignments)
    with progress_bar() as progress:
        run = stream_file(loaded, recording, output, every, on, progress)
    lines = [f"Ran {run.steps:,} steps, and wrote {run.answers:,} answers to {output}"]
    if run.saturated:
        lines.append(f"On the way {SATURATED}")
    report(as_json, run._asdict() | {"table": output}, lines)


def _speed(cycles: float, clock_hz: float) -> str:
    time_us = cycles / clock_hz * 1e6
    return f"Core: {cycles:.0f} cycles a sample, {time_us:.1f} us at {clock_hz / 1e6:g} MHz"


def synapse(
    rule: Annotated[str, typer.Argument(help="cortex, hippocampus, a device preset or file.")],
    pre: Annotated[str, typer.Option(metavar="MS,..", help="Times of the pre spikes.")] = "",
    post: Annotated[str, typer.Option(metavar="MS,..", help="Times of the post spikes.")] = "",
    on: Annotated[str, typer.Option(help="float, model or rtl.")] = "float",
    assignments: SetOption = None,
    as_json: JsonOption = False,
) -> None:
    """Show what a rule does to one synapse.

    Example: trispike synapse cortex --pre 0,50 --post 10,60
    """
    from trispike.lab.synapse import synapse
    from trispike.model.design.file import parse_overrides

    try:
        pre_s, post_s = ([float(ms) / 1e3 for ms in split_list(side)] for side in (pre, post))
    except ValueError as error:
        raise InputError(f"--pre and --post take milliseconds, as in 0,10.5: {error}") from None
    change = synapse(rule, pre_s, post_s, on, parse_overrides(assignments or ()))
    steps = f" (in steps of {change.step_s * 1e3:g} ms)" if change.step_s else ""
    report(as_json, change._asdict(), [f"dw = {change.dw:+.6g}{steps}"])
