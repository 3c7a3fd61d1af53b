"""Networks that the first release wrote. `scores.json` holds that release's scores of them."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from command import run
from format_1_sources import write_sources
from sample_sets import save_npz

from trispike import InputError, evaluate, load_design, load_network, train
from trispike.datasets.splits import more_lessons, unseen_samples

FIXTURES = Path(__file__).parent / "format_1"
SCORES = json.loads((FIXTURES / "scores.json").read_text())


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sources")
    write_sources(folder, **np.load(FIXTURES / "images.npz"))
    return folder


@pytest.mark.parametrize("row", SCORES, ids=lambda row: f"{row['network']}-{row['data']}")
def test_it_scores_as_it_did_also_once_saved_again(sources, tmp_path, row):
    released = load_network(FIXTURES / row["network"])
    released.save(tmp_path / "again.npz")
    for network in (released, load_network(tmp_path / "again.npz")):
        score = evaluate(network, sources / row["data"], **row["options"])
        assert score.confusion.tolist() == row["confusion"]


def test_clean_digits_train_to_the_digest_that_they_did():
    network = train(load_design("tiny", {"training.epochs": 1}), "excerpt", limit=300).network
    assert network.state_digest.startswith("7abc2434d51a88cf54d51083fa290dc3")


def test_its_checkpoint_ends_as_it_would_have(sources, tmp_path):
    whole = load_network(FIXTURES / "rescaled.npz")
    shutil.copy(FIXTURES / "rescaled.npz.checkpoint", tmp_path / "n.npz.checkpoint")
    for data, limit in (("inverted.npz", 70), ("rescaled.npz", 60)):
        with pytest.raises(InputError, match="other data"):
            train(whole.design, sources / data, tmp_path / "n.npz", limit=limit)
    train(whole.design, sources / "rescaled.npz", tmp_path / "n.npz", limit=70)
    network = load_network(tmp_path / "n.npz")
    assert network.state_digest == whole.state_digest
    assert evaluate(network, sources / "rescaled.npz").confusion.tolist() == SCORES[0]["confusion"]


def test_going_on_from_it_keeps_both_its_old_and_its_new_samples_out(sources):
    further = train(load_network(FIXTURES / "beside.npz"), sources / "beside" / "val").network
    # It had trained on four fifths of train/, and has now on as many of val/.
    assert evaluate(further, sources / "beside" / "train").left_out == 72
    assert evaluate(further, sources / "beside").left_out == 24


def test_what_it_learns_outside_train_is_recorded(sources):
    network, data = load_network(FIXTURES / "deep.npz"), sources / "beside"
    lessons, history = more_lessons(data, network.design, network.history, limit=20)
    assert np.bincount(lessons.labels).tolist() == [10, 10]
    # Of each class, the fifth and the tenth would have been scored.
    assert unseen_samples(data / "train", network.design, history)[1] == 4


def test_an_outlier_that_spoils_its_old_scaling_is_named(tmp_path):
    images, labels = np.load(FIXTURES / "images.npz").values()

    def notices(images):
        source = save_npz(tmp_path / "d.npz", test=(images, labels))
        return run("eval", FIXTURES / "beside.npz", "--data", source).err

    glitched = images.astype(int)
    glitched[0, 0, 0] = 3000
    assert "serves it badly" in notices(glitched) and "serves it badly" not in notices(images)
