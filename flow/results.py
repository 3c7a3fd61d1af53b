"""All that `eval -o` writes into its folder."""

from pathlib import Path

from trispike.datasets.inputs import stimuli
from trispike.datasets.splits import Unseen
from trispike.flow import inside, pictures
from trispike.flow.evaluate import Evaluation, Predictions, answer_names, output_names
from trispike.model.network.file import Network
from trispike.model.network.samples import Sample
from trispike.support.csv_file import write_rows
from trispike.support.errors import InputError
from trispike.support.outputs import Kind, check_output, free_path

PREDICTIONS = Kind("a table of predictions")
FIXED_NAMES = {
    "receptive_fields.png": pictures.RECEPTIVE_FIELDS,
    "confusion.png": pictures.CONFUSION,
}
# These take another name if a file of the user's has theirs.
FREE_NAMES = {
    "predictions.csv": PREDICTIONS,
    "weights.png": pictures.WEIGHTS,
    "raster.png": inside.RASTER,
    "membranes.png": inside.MEMBRANES,
}


def result_paths(folder: Path, network_file: Path) -> dict[str, Path]:
    """Each file's path, by its name without the suffix. Refuses any that could not be written."""
    paths = {name: folder / name for name in FIXED_NAMES}
    paths |= {name: free_path(folder / name, kind) for name, kind in FREE_NAMES.items()}
    for name, kind in (FIXED_NAMES | FREE_NAMES).items():
        check_output(paths[name], kind, network_file)
    return {Path(name).stem: path for name, path in paths.items()}


def check_drawn_sample(unseen: Unseen, number: int) -> None:
    if number >= len(unseen.names):
        raise InputError(
            f"--sample {number} is not among the samples to score, 0 to {len(unseen.names) - 1}"
        )


def write_results(
    network: Network, unseen: Unseen, score: Evaluation, drawn: int, paths: dict[str, Path]
) -> None:
    """`drawn` is the number of the sample whose spikes and membranes are shown."""
    names = network.history.class_names
    rows = _rows(network, score.predictions)
    write_rows(paths["predictions"], PREDICTIONS, rows)
    pictures.draw_receptive_fields(network, paths["receptive_fields"])
    pictures.draw_weights(network, paths["weights"])
    pictures.draw_confusion(score, names, paths["confusion"])

    (stimulus,) = stimuli(unseen.samples.pixels[drawn : drawn + 1])
    seen = inside.look_inside(network, Sample(stimulus, drawn))
    title = f"Sample {drawn}"
    if not score.labelled_steps:  # where steps have labels, a row is a step and not a sample
        row = rows[drawn]
        answer = "no answer" if row["predicted"] is None else f"taken for {row['predicted']}"
        title += f", of class {row['label']}: {answer}"
    inside.draw_raster(network, seen, title, paths["raster"])
    inside.draw_membranes(network, seen, title, paths["membranes"])


def _rows(network: Network, predictions: Predictions) -> list[dict[str, object]]:
    names = answer_names(network)
    score_columns = [f"score {name}" for name in output_names(network)]
    samples = zip(*(column.tolist() for column in predictions), strict=True)
    return [
        {
            "sample": number,
            "source": source,
            "label": names[label],
            "predicted": names[predicted],
            "correct": int(predicted == label),
            "saturated": int(saturated),
            **dict(zip(score_columns, scores, strict=True)),
        }
        for number, (source, label, predicted, scores, saturated) in enumerate(samples)
    ]
