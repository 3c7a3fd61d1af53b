"""How a trained network learns more, and keeps what it knew."""

import logging
import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from trispike.datasets.examples import Example, unpacked
from trispike.datasets.sources import Loaded
from trispike.datasets.splits import Dataset, further_training_set
from trispike.model.design.file import with_keys
from trispike.model.design.layers import design_is_gated, hidden_layers
from trispike.model.network.file import Network
from trispike.model.network.state import initial_state
from trispike.model.plan.quantise import quantise
from trispike.support.errors import InputError

# Of the earlier samples. With fewer new ones, the read-out cannot follow a layer that STDP moves.
LEAST_SHARE_FOR_STDP = 0.5
# These count presentations at the full rate, and were chosen on training images of MNIST.
# A new class needs about this many, where the read-out's rate is as low as that of mnist-conv.
NEW_CLASS_PRESENTATIONS = 1000
# Data that lacks classes pulls the read-out towards its own. However large it is, it gets the pull
# of this many samples: for each class, or in all if there are no examples to pull back.
ONE_SIDED_PRESENTATIONS = 50

log = logging.getLogger(__name__)


def going_on(
    known: Network,
    source: Loaded,
    classes: Sequence[str],
    limit: int | None,
    keep_layer: bool | None,
) -> tuple[Network, Dataset]:
    """The network as its further training begins, and the samples for that training.

    New data that is small, or lacks classes, would make the network forget. It is then mixed with
    the examples that the network keeps, the STDP layers stay as they are, and the read-out may
    learn more slowly.
    """
    known.check_finished()
    design, before = known.design, known.history
    lessons, history = further_training_set(source, design, before, classes, limit)
    has_new_class = len(history.class_names) > len(before.class_names)
    lacks_classes = len(np.unique(lessons.labels)) < len(history.class_names)
    samples_before = max(len(before.fingerprints), before.samples)
    is_few = history.samples < LEAST_SHARE_FOR_STDP * samples_before
    examples = unpacked(before.examples) if lacks_classes or is_few else []
    examples = [example for example in examples if _is_alike(example, lessons)]
    if keep_layer is None:
        # A gated layer learns only from errors, so the examples correct it once it forgets.
        is_guarded = bool(examples) and design_is_gated(design)
        keep_layer = (lacks_classes or is_few) and not is_guarded and design.readout.error != "none"
        has_rule = any(layer.rule.kind != "none" for layer in hidden_layers(design))
        if keep_layer and has_rule and design.training.epochs:
            reason = "lacks some classes" if lacks_classes else "is small beside the earlier data"
            log.info(
                "The new data %s, so only the read-out learns; --epochs moves the STDP layer too.",
                reason,
            )
    if has_new_class and lacks_classes and not examples:
        log.warning(
            "The network keeps no examples of its classes, so a new one will cost them more. "
            "Put some samples of each among the new data."
        )

    learns_as_one = design_is_gated(design) and not keep_layer
    passes = design.training.readout_epochs
    if learns_as_one:
        passes += design.training.epochs
    pull = NEW_CLASS_PRESENTATIONS if has_new_class else ONE_SIDED_PRESENTATIONS
    presentations = history.samples * passes
    if examples:
        usual_count = math.ceil(history.samples / len(np.unique(lessons.labels)))
        kept_count = int(np.bincount([example.label for example in examples]).max())
        per_class = max(usual_count, kept_count, math.ceil(pull / passes))
        lessons = _mixed(lessons, examples, per_class)
        presentations = per_class * passes
    is_held_back = lacks_classes and not (learns_as_one and examples)
    history = history.model_copy(
        update={
            "start_digest": known.state_digest,
            "keeps_layer": keep_layer,
            "rate_share": min(1, pull / presentations) if is_held_back else 1,
            "rehearsed": len(lessons.labels) - history.samples,
        }
    )
    return replace(known, history=history), lessons


def with_outputs(network: Network, count: int) -> Network:
    """The network with `count` outputs in all. The added ones have learnt nothing."""
    had = network.design.network.classes
    design = with_keys(network.design, {"network.classes": count})
    if design.network.classes < had:
        raise InputError(
            f"a trained network keeps its {had} outputs; network.classes can only rise"
        )
    readout = initial_state(design, quantise(design).structure).readout
    readout[:, :had] = network.state.readout
    votes = np.pad(network.votes, [(0, 0), (0, design.network.classes - had)])
    return replace(
        network, design=design, state=network.state._replace(readout=readout), votes=votes
    )


def _is_alike(example: Example, lessons: Dataset) -> bool:
    """Whether both are images, or neither is: a network may go on with events after images."""
    return isinstance(example.input, np.ndarray) == (lessons.pixels.ndim > 1)


def _mixed(lessons: Dataset, examples: Sequence[Example], per_class: int) -> Dataset:
    """Every new sample and every example, with repeats where a class has under `per_class`."""
    kept = [example.input for example in examples]
    kept_inputs = np.array(kept) if lessons.pixels.ndim > 1 else np.fromiter(kept, object)
    inputs = np.concatenate((lessons.pixels, kept_inputs))
    labels = np.concatenate((lessons.labels, [example.label for example in examples]))
    is_new = np.arange(len(labels)) < len(lessons.labels)
    chosen = []
    for label in np.unique(labels):
        new = np.flatnonzero((labels == label) & is_new)
        old = np.flatnonzero((labels == label) & ~is_new)
        repeated, once = (new, old) if len(new) else (old, new)
        chosen += [np.resize(repeated, max(len(repeated), per_class)), once]
    places = np.concatenate(chosen)
    return Dataset(inputs[places], labels[places])
