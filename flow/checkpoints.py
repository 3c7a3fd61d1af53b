"""The file beside `train`'s output from which an interrupted run goes on."""

import logging
from dataclasses import replace
from pathlib import Path
from typing import Any

from trispike.datasets.sources import Loaded
from trispike.datasets.splits import Dataset, format_1_training_set
from trispike.model.network.file import NETWORK_FILE, Network, load_network
from trispike.support.errors import InputError
from trispike.support.outputs import Kind, free_path

# The fields of a history that change while a run goes on.
PROGRESS = {"presented", "watched", "correct", "silent"}
# The parts of a design that change no result, so that a run may be resumed with others.
NO_BEARING: Any = {"format_version": True, "hardware": True, "layers": {"__all__": {"hardware"}}}

log = logging.getLogger(__name__)


def is_checkpoint(path: Path) -> bool:
    """A finished network is the user's, whatever its name."""
    try:
        return not load_network(path).is_finished
    except InputError:
        return False


def checkpoint_path(output: Path) -> Path:
    return free_path(Path(f"{output}.checkpoint"), Kind(NETWORK_FILE.name, is_checkpoint))


def resumed(
    checkpoint: Path, fresh: Network, lessons: Dataset, source: Loaded, limit: int | None
) -> tuple[Network, Dataset]:
    """The saved run, if it is the one that would begin as `fresh` and learn from `lessons`."""
    saved = load_network(checkpoint)
    if saved.design.model_dump(exclude=NO_BEARING) != fresh.design.model_dump(exclude=NO_BEARING):
        raise _refusal(checkpoint, "another design")
    theirs, ours = saved.history, fresh.history
    if theirs.is_format_1:
        keys = {"class_names", "is_subset", "start_digest"}
        found = format_1_training_set(source, fresh.design, theirs, limit)
        if not found or theirs.model_dump(include=keys) != ours.model_dump(include=keys):
            raise _refusal(checkpoint, "other data or another start")
        lessons, theirs = found
    elif theirs.model_copy(update=ours.model_dump(include=PROGRESS)) != ours:
        raise _refusal(checkpoint, "other data or another start")
    log.info("Going on from %s, at sample %d.", checkpoint, theirs.presented)
    return replace(saved, design=fresh.design, history=theirs), lessons


def _refusal(checkpoint: Path, other: str) -> InputError:
    return InputError(
        f"{checkpoint} is from a run with {other}; "
        "finish that run, delete the file, or name another output"
    )
