"""`track`: vehicle detection and tracking. Late imports keep PyTorch out of other commands."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from trispike.cli.options import FolderOption
from trispike.cli.output import JsonOption, report
from trispike.cli.progress import progress_bar
from trispike.support.errors import InputError

if TYPE_CHECKING:
    from trispike.tracking.detector import Detector

DETECTOR_NAME = "detector.npz"

app = typer.Typer(
    help="Detect and track vehicles. Needs the track extra.",
    no_args_is_help=True,
    rich_markup_mode=None,
)
FoldersArgument = Annotated[
    list[Path], typer.Argument(metavar="DATA...", help="YOLO or MOTChallenge folders.")
]
DetectorOption = Annotated[
    Path | None, typer.Option(help="What track train wrote; left out, Trispike's own.")
]
FpsOption = Annotated[
    float | None, typer.Option(help="Frames a second, if the footage does not say or is wrong.")
]


@app.command()
def train(
    data: FoldersArgument,
    output: FolderOption,
    rule: Annotated[str | None, typer.Option(help="triplet (default), pair or none.")] = None,
    device: Annotated[
        str | None, typer.Option(help="Whose rule: a device preset (li-inse) or a fitted file.")
    ] = None,
    size: Annotated[
        int | None, typer.Option(help="Pixels along a frame's longer side (480).")
    ] = None,
    classes: Annotated[
        int | None, typer.Option(help="How many; 1, the default, merges them.")
    ] = None,
    steps: Annotated[int | None, typer.Option(help="Of SGD (36000).")] = None,
    batch: Annotated[int | None, typer.Option(help="Crops a step (8).")] = None,
    seed: Annotated[int | None, typer.Option(help="Key of every random number (1).")] = None,
    as_json: JsonOption = False,
) -> None:
    """Train a detector, on a GPU if there is one. If interrupted, the same command goes on.

    Example: trispike track train labelled-frames -o my-detector
    """
    from trispike.support.schema import validate
    from trispike.tracking.clips import read_clips
    from trispike.tracking.settings import Settings
    from trispike.tracking.train import train_detector

    options = {
        "rule": rule.lower() if rule else rule,
        "device": device,
        "size": size,
        "classes": classes,
        "steps": steps,
        "batch": batch,
        "seed": seed,
    }
    given = {key: value for key, value in options.items() if value is not None}
    settings = validate(Settings, given, "track train")
    path = output / DETECTOR_NAME
    with progress_bar() as progress:
        frames = [frame for clip in read_clips(data, settings.classes) for frame in clip.frames]
        train_detector(frames, settings, path, progress)
    boxes = sum(len(frame.vehicles) for frame in frames)
    result = {"detector": path, "frames": len(frames), "boxes": boxes} | settings.model_dump()
    report(as_json, result, [f"Trained on {boxes} boxes in {len(frames)} frames, and wrote {path}"])


@app.command()
def run(
    source: Annotated[Path, typer.Argument(metavar="VIDEO", help="Or a folder of frames.")],
    output: Annotated[
        Path | None,
        typer.Option("-o", "--output", metavar="DIR", help="Left out, NAME-tracks in this folder."),
    ] = None,
    detector: DetectorOption = None,
    fps: FpsOption = None,
    video: Annotated[bool, typer.Option(help="Also draw the tracks on a copy.")] = True,
    as_json: JsonOption = False,
) -> None:
    """Track the vehicles of a video.

    Example: trispike track run traffic.mp4 -o tracks
    """
    from trispike.tracking.frames import open_footage
    from trispike.tracking.run import run_tracking

    footage = open_footage(source, fps)
    folder = output or Path(f"{source.resolve().stem}-tracks")
    with progress_bar("Tracking") as progress:
        done = run_tracking(footage, _detector(detector), folder, video, progress)
    lines = [
        f"{done.vehicles} vehicles in {done.frames} frames, "
        f"at {done.frames_per_second:.1f} frames a second",
        *(f"Wrote {path}" for path in (done.tracks, done.video) if path),
    ]
    report(as_json, done._asdict(), lines)


@app.command()
def score(
    data: FoldersArgument,
    tracks: Annotated[
        Path | None, typer.Option(help="Score this MOTChallenge file instead of a detector.")
    ] = None,
    detector: DetectorOption = None,
    fps: FpsOption = None,
    output: Annotated[
        Path | None, typer.Option("-o", "--output", metavar="DIR", help="Write scores.csv there.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Score against labels: AP50, and HOTA, MOTA and IDF1 where they have identities.

    Example: trispike track score labelled-frames --detector my-detector
    """
    if tracks and detector:
        raise InputError("give --tracks or --detector, not both")
    if tracks and fps is not None:
        raise InputError("--fps has no effect with --tracks, which are scored frame by frame")

    from trispike.support.csv_file import write_rows
    from trispike.support.outputs import Kind, check_output
    from trispike.tracking.clips import read_clips
    from trispike.tracking.score import score_detector, score_tracks

    kind = Kind("a table of tracking scores")
    if output:
        check_output(output / "scores.csv", kind)
    if tracks:
        scores = score_tracks(read_clips(data), tracks)
    else:
        chosen = _detector(detector)
        with progress_bar() as progress:
            clips = read_clips(data, chosen.settings.classes)
            scores = score_detector(clips, chosen, fps, progress)
    rows = scores["clips"]
    if output:
        write_rows(output / "scores.csv", kind, rows)
    lines = [_line(row) for row in rows]
    if len(rows) > 1:
        lines.append(_line(scores))
    report(as_json, scores, lines)


def _detector(path: Path | None) -> "Detector":
    from trispike.tracking.detector_file import load_detector

    return load_detector(path / DETECTOR_NAME if path and path.is_dir() else path)


def _line(scores: dict[str, Any]) -> str:
    keys = [key for key in ("ap50", "hota", "mota", "idf1") if scores.get(key) is not None]
    parts = [f"{key.upper()} {scores[key]:.3f}" for key in keys]
    if "id_switches" in scores:
        parts.append(f"{scores['id_switches']} identity switches")
    found = ", ".join(parts) or "no labelled vehicle"
    return f"{scores.get('clip', 'All together')}, {scores['frames']} frames: {found}"
