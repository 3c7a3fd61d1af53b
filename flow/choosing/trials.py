"""Short trainings on most of the training part, scored on the rest of it."""

import logging
import math
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from trispike.datasets.images import VALIDATION
from trispike.datasets.sources import Loaded
from trispike.datasets.splits import with_validation
from trispike.flow.evaluate import evaluate
from trispike.flow.train import train
from trispike.model.design.file import load_design, with_keys
from trispike.model.design.keys import Design
from trispike.support.errors import InputError
from trispike.support.progress import Progress

Keys = dict[str, Any]
Options = TypeVar("Options", bound=Hashable)

ENOUGH_SCORED, MOST_SCORED = 60, 600  # samples, in one trial
MOST_FOLDS = 4
LEAST_GAIN = 0.01  # in accuracy; a smaller gain may well be chance
GOOD_ENOUGH = 0.985  # at this accuracy the search stops


class Choice(NamedTuple):
    design: Design
    reasons: list[str]
    """What was chosen and why, for the user to read."""
    keys: Keys
    """The keys that were chosen, without the user's own."""
    trial_accuracy: float | None
    """The accuracy of a short training with those keys. None if there was no trial."""


class Template(NamedTuple):
    """A preset and the user's overrides, between which the chosen keys go."""

    preset: str | Path
    design: Design
    """The preset as it is."""
    overrides: Keys

    def filled(self, keys: Mapping[str, Any]) -> Design:
        """The user's own keys have the last word."""
        return load_design(self.preset, {**keys, **self.overrides})

    def given(self, key: str, otherwise: Any) -> Any:
        return self.overrides.get(key, otherwise)

    def not_given(self, keys: Mapping[str, Any]) -> Keys:
        return {key: value for key, value in keys.items() if key not in self.overrides}


def significant(value: float, digits: int = 3) -> float:
    return float(f"{value:.{digits}g}")


@contextmanager
def quietly() -> Iterator[None]:
    """Every trial would repeat the notices about the data."""
    log = logging.getLogger("trispike")
    level = log.level
    log.setLevel(logging.ERROR)
    try:
        yield
    finally:
        log.setLevel(level)


def trial(design: Design, source: Loaded, limit: int, schedule: Keys) -> float | None:
    """The accuracy after a short training, or None if no sample can be set aside to score it.

    Where only few can be, it trains again with others set aside, and counts them all.
    """
    keys = {"training.kept_per_class": 0, "training.validation_share": 0} | schedule
    design = with_keys(design, keys)
    right = 0.0
    scored = 0
    for fold in range(1 if VALIDATION in source.parts else MOST_FOLDS):
        split = with_validation(source, design, fold)
        if scored >= ENOUGH_SCORED or not all(len(part.labels) for part in split.parts.values()):
            break
        try:
            score = evaluate(train(design, split, limit=limit).network, split, limit=MOST_SCORED)
        except InputError:  # a class went wholly to one side, or the samples are all copies
            continue
        right += score.accuracy * score.samples
        scored += score.samples
        if (score.labelled_steps or 0) > MOST_SCORED:
            break
    return right / scored if scored else None


def best_options(
    start: Options,
    questions: Sequence[Callable[[Options], Iterable[Options]]],
    accuracy_of: Callable[[Options], float | None],
    progress: Progress,
    handicap: Callable[[Options], float] = lambda _: 0,
) -> tuple[Options, dict[Options, float | None]]:
    """A greedy search. Returns the best options, and the accuracy of all that were tried.

    A *question* takes the best options so far and offers variants of them. `handicap` says how
    much accuracy the drawbacks of some options are worth.
    """

    def merit(options: Options) -> float:
        accuracy = tried[options]
        return -math.inf if accuracy is None else accuracy - handicap(options)

    progress("Trying designs", 0, len(questions))
    best = start
    tried = {start: accuracy_of(start)}
    for done, question in enumerate(questions, 1):
        for options in question(best):
            if (tried[best] or 0) >= GOOD_ENOUGH:
                return best, tried
            if options not in tried:
                tried[options] = accuracy_of(options)
            if merit(options) > merit(best) + LEAST_GAIN:
                best = options
        progress("Trying designs", done, len(questions))
    return best, tried


def trials_line(tried: Mapping[Any, float | None], best: Any) -> str:
    accuracies = [each for each in tried.values() if each is not None]
    if tried[best] is None:
        return "Trials: none, as the training part is too small to set any of it aside"
    others = f"; the worst of {len(accuracies)} had {min(accuracies):.1%}"
    return (
        f"Trials: a short training with these values scored {tried[best]:.1%} on samples set "
        f"aside from the training part{others if len(accuracies) > 1 else ''}"
    )
