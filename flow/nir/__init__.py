"""Networks to and from the Neuromorphic Intermediate Representation, with the `nir` extra.

An import passes through these modules in turn:

    graph_file    reads the file as one flat graph
    conventions   settles the step and the reset, which the graph does not record
    tracing       finds what reaches each group of firing neurons, through `linear`'s maps
    layers        arranges the groups as the core's chain of layers
    designing     gives each layer its keys, and by `rounding` its integer weights
"""

from trispike.support.extras import require

require("nir", "NIR", "nir", "h5py")
