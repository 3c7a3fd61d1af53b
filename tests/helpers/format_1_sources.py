"""The sources on which the networks in tests/datasets/format_1 were trained and scored."""

import numpy as np
from sample_sets import save_folder, save_npz


def write_sources(folder, images, labels):
    """From 120 8-bit images of 4x4, sorted by class."""
    is_test = np.arange(len(labels)) % 4 == 0
    train, test = (images[~is_test], labels[~is_test]), (images[is_test], labels[is_test])
    twelve_bits = train[0].astype(np.uint16) * 16
    twelve_bits[5, 0, 0] = 9000
    save_npz(folder / "rescaled.npz", train=(twelve_bits, train[1]), test=(test[0] / 900, test[1]))
    save_npz(
        folder / "inverted.npz", train=(255 - train[0], train[1]), test=(255 - test[0], test[1])
    )
    save_folder(folder / "deep", images.astype(np.uint16) * 40, labels)
    save_folder(folder / "beside" / "train", *train)
    save_folder(folder / "beside" / "val", *test)
