"""`array sense`, `start` and `infer`. Each imports its work late."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from trispike.cli.array_options import (
    CellsDeviceOption,
    CsvOption,
    array_network,
    files_written,
)
from trispike.cli.options import (
    DATA_HELP,
    ClassesOption,
    DataOption,
    LimitOption,
    NetworkArgument,
    OnOption,
    SetOption,
    split_list,
)
from trispike.cli.output import JsonOption, report
from trispike.cli.progress import progress_bar
from trispike.support.errors import InputError
from trispike.support.outputs import check_output

if TYPE_CHECKING:
    from trispike.lab.array.answers import Answers


def _score(answers: "Answers") -> tuple[dict[str, Any], list[str]]:
    predicted, accuracy, ideal, unanswered = answers
    result = {
        "samples": len(predicted),
        "accuracy": accuracy,
        "ideal_accuracy": ideal,
        "unanswered": unanswered,
    }
    lines = [f"Accuracy on {len(predicted)} images: {accuracy:.1%}; with ideal devices {ideal:.1%}"]
    if unanswered:
        lines.append(f"{unanswered} images gave no evidence and got no class; they count as wrong")
    return result, lines


def sense(
    network: NetworkArgument,
    data: DataOption,
    output: CsvOption = None,
    limit: LimitOption = None,
    classes: ClassesOption = "",
    learn: Annotated[
        int | None,
        typer.Option(min=1, help="First learn from N training images, as they are seen."),
    ] = None,
    save: Annotated[Path | None, typer.Option(help="Where to save the network of --learn.")] = None,
    dark: Annotated[bool, typer.Option("--dark", help="As a control, give no light.")] = False,
    on: OnOption = "model",
    assignments: SetOption = None,
    device: CellsDeviceOption = None,
    as_json: JsonOption = False,
) -> None:
    """Classify held-out images with the array as the camera.

    Example: trispike array sense net.npz --data excerpt --limit 40
    """
    from trispike.datasets.splits import more_lessons, scoring_set
    from trispike.lab.array.camera import sense
    from trispike.model.network.file import NETWORK_FILE

    trained = array_network(network, assignments, device, on)
    design, history = trained.design, trained.history
    if save and output and save.resolve() == output.resolve():
        raise InputError(f"-o and --save both name {save}; give each a file of its own")
    if bool(learn) != bool(save):
        raise InputError("--learn N and --save NET go together")
    lessons = None
    if learn and save:
        check_output(save, NETWORK_FILE, network)
        lessons, history = more_lessons(data, design, history, learn)
        trained = replace(trained, history=history)
    images = scoring_set(data, design, history, split_list(classes), limit)
    with progress_bar() as progress:
        answers, lingering, frame_s, files, learnt = sense(
            trained, images, output, lessons=lessons, save=save, dark=dark, on=on, progress=progress
        )
    result, lines = _score(answers)
    result |= {
        "lingering": lingering._asdict(),
        "frame_s": frame_s,
        "state_digest": learnt.state_digest,
    }
    lines += [
        f"A frame takes {frame_s:.2f} s. Of a white one, {lingering.in_cells:.1%} lingers in the "
        f"cells, and {lingering.in_frame:.1%} reaches the next frame",
        *files_written([*files, save] if save else files),
    ]
    report(as_json, result, lines)


def start(
    network: NetworkArgument,
    frames: Annotated[
        int, typer.Option(min=0, help="How many frames to report before returning.")
    ] = 5,
    data: Annotated[
        str | None, typer.Option("--data", help=f"What the virtual array sees. {DATA_HELP}")
    ] = None,
    on: OnOption = "model",
    assignments: SetOption = None,
    device: CellsDeviceOption = None,
    as_json: JsonOption = False,
) -> None:
    """Start the camera. A board then runs on by itself, and reports each class as a line.

    Example: trispike array start net.npz --on /dev/ttyUSB0
    """
    from trispike.datasets.splits import scoring_set
    from trispike.lab.array.camera import start
    from trispike.lab.array.station import is_real
    from trispike.model.array.ports import NO_CLASS_TEXT

    trained = array_network(network, assignments, device, on)
    if data and is_real(on):
        raise InputError(f"--data is for a virtual array; the one on {on} sees what is before it")
    scenes = None
    if data:
        scenes = scoring_set(data, trained.design, trained.history, limit=max(1, frames)).pixels
    reports = start(trained, frames, scenes, on, heard=None if as_json else print)
    unanswered = reports.count(NO_CLASS_TEXT)
    line = f"Started, and heard {len(reports)} reports"
    if unanswered:
        line += f"; {unanswered} frames gave no evidence and got no class"
    report(as_json, {"reports": reports, "unanswered": unanswered}, [line])


def infer(
    network: NetworkArgument,
    data: DataOption,
    output: CsvOption = None,
    limit: LimitOption = None,
    classes: ClassesOption = "",
    shuffle: Annotated[
        bool, typer.Option("--shuffle", help="As a control, write the weights to random places.")
    ] = False,
    on: OnOption = "model",
    assignments: SetOption = None,
    device: CellsDeviceOption = None,
    as_json: JsonOption = False,
) -> None:
    """Classify held-out images with the array as the synapses, in tiles if need be.

    Example: trispike array infer net.npz --data excerpt --limit 40
    """
    from trispike.datasets.splits import scoring_set
    from trispike.lab.array.station import layout_of
    from trispike.lab.array.synapses import infer

    trained = array_network(network, assignments, device, on)
    images = scoring_set(data, trained.design, trained.history, split_list(classes), limit)
    with progress_bar() as progress:
        answers, estimated, spent, rewrites, stuck, files = infer(
            trained, images, output, shuffled=shuffle, on=on, progress=progress
        )
    result, lines = _score(answers)
    result |= {
        "tiles": layout_of(trained.design).tiles,
        **spent._asdict(),
        "estimated": estimated._asdict(),
        "rewrites": rewrites,
        "stuck": stuck,
    }
    lines += [
        f"It took {spent.duration_s:.0f} s on the array, and {spent.pulses_per_cell:.0f} pulses "
        f"for each cell; {rewrites} times a tile had drifted and was written again",
        *files_written(files),
    ]
    report(as_json, result, lines)
