"""The public data sets that the studies use, and where they are published."""

from pathlib import Path
from typing import NamedTuple

from trispike.datasets.mnist import downloaded_mnist
from trispike.support.errors import InputError


class Published(NamedTuple):
    credit: str
    files: str
    address: str


SOURCES = {
    "mnist": Published(
        "MNIST (LeCun, Cortes and Burges)",
        "MNIST's four IDX files, such as train-images-idx3-ubyte.gz",
        "http://yann.lecun.com/exdb/mnist/",
    ),
    "emnist": Published(
        "the test file of EMNIST ByClass (Cohen, Afshar, Tapson and van Schaik 2017), "
        "in a split of our own",
        "emnist-byclass-test-images-idx3-ubyte.gz, emnist-byclass-test-labels-idx1-ubyte.gz "
        "and emnist-byclass-mapping.txt",
        "https://www.nist.gov/itl/products-and-services/emnist-dataset",
    ),
    "fsdd": Published(
        "the Free Spoken Digit Dataset (Zohar Jackson and contributors)",
        "the Free Spoken Digit Dataset's recordings, such as 0_george_0.wav",
        "https://github.com/Jakobovski/free-spoken-digit-dataset",
    ),
    "braille": Published(
        "fingertip recordings of seven Braille letters (Mueller-Cleve et al. 2022, in the subset "
        "of Pedersen et al. 2024), in a split of our own",
        "braille.npz, with x_train, y_train, x_test and y_test: the distinct samples of L2MU's ten "
        "validation files as [sample, step, channel], those of the first being the test part",
        "https://github.com/neuromorphic-polito/L2MU-Braille",
    ),
    "myo": Published(
        "forearm EMG of 18 people (Cote-Allard et al. 2019)",
        "a folder for each person of the evaluation set, with training0, Test0 and Test1",
        "https://github.com/UlysseCoteAllard/MyoArmbandDataset",
    ),
    "qtdb": Published(
        "the QT Database (Laguna et al. 1997), as spikes by Yin, Corradi and Bohte 2021",
        "QTDB_train.mat and QTDB_test.mat",
        "https://github.com/byin-cwi/Efficient-spiking-networks",
    ),
    "nmnist": Published(
        "N-MNIST (Orchard, Jayawant, Cohen and Thakor 2015)",
        "N-MNIST's folders Train and Test, with a folder of .bin files for each digit",
        "https://www.garrickorchard.com/datasets/n-mnist",
    ),
}


def find_source(name: str, root: Path | None) -> Path:
    """The folder `name` in `root`, or `root` itself if it is so named."""
    if root is None and name == "mnist":
        return downloaded_mnist()
    if root and root.is_dir():
        for folder in [*sorted(root.iterdir()), root.resolve()]:
            is_named = folder.name.lower().replace("-", "") == name
            if is_named and folder.is_dir() and any(folder.iterdir()):
                return folder
    _, files, address = SOURCES[name]
    place = f"in {root / name}" if root else f"in a folder named {name}, within that of --data"
    raise InputError(f"this study needs {files}, {place}. They are published at {address}")
