"""`eval`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from trispike.cli.networks import SATURATED, cell_keys, energy_keys, finished_network, speed_line
from trispike.cli.options import (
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

if TYPE_CHECKING:
    from trispike.flow.evaluate import Evaluation

USUAL_LEAD_SHARE = 0.95  # of the right answers lead by `usual_lead` or more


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
    loaded = finished_network(network, assignments, device)
    if after is not None:
        loaded = aged(loaded, after)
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
        from trispike.lab.device_report import cells_line

        result |= energy_keys(evaluation.energy) | cell_keys(loaded)
        lines += [cells_line(loaded.design), *evaluation.energy.lines()]
    if lead := lead_of_right_answers(evaluation.predictions, USUAL_LEAD_SHARE):
        result["usual_lead"] = lead
        if validation:
            lines.append(f"{USUAL_LEAD_SHARE:.0%} of the right answers lead by {lead} or more")
    if output:
        results.write_results(loaded, unseen, evaluation, sample or 0, paths)
        result["files"] = paths
        lines.append(f"Wrote into {output}: {', '.join(path.name for path in paths.values())}")
    report(as_json, result, lines)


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
            speed_line(score.cycles_per_sample, score.clock_hz),
            f"Link: {score.link_s_per_sample * 1e6:,.1f} us a sample at "
            f"{(score.wire_bits_per_s or 0) / 1e6:g} Mbit/s, "
            f"{score.wire_share:.0%} of the wire's rate",
        ]
    return lines
