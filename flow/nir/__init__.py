"""Networks to and from the Neuromorphic Intermediate Representation, with the `nir` extra."""

from trispike.support.extras import require

require("nir", "NIR", "nir", "h5py")
