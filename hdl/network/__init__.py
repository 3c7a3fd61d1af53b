"""The network's hardware. A file with the name of one in `model.network` must equal it bit for bit.

Start with `core`, which wires the blocks together, and `ports`, which has what passes between them.
The host's tokens become a stream of spikes, and markers in that stream show where each step and
each sample begins and ends:

    tokens -> signals -> unpacker -> intake -> lobby -> encoder -> pacer -> layers -> read-out
                                                                               |         |
                                                              results <- reporter <------+

signals:        turns a signal's readings into input spikes
unpacker:       splits a token that holds two pixels
intake:         checks each token, and drops the bad ones
lobby:          lets the next sample wait, checked and loaded, while this one runs
encoder:        turns an image, which `lit_pixels` keeps, into spikes
pacer:          marks the end of each step
reporter:       turns spikes, scores and classes into tokens for the host
register_bank:  lets the host read and write registers and memories

Within a `layer`, each step's spikes go through these blocks, in the order that `sequencer` keeps:

connections:  keeps the spikes in `spike_store`, and uses `runs` to list those that reach each
              neuron
sweeper:      hands that list to the lanes, and each finished row of sums to the units
lanes:        adds up the `weights` of those spikes
units:        updates the `neurons`, with any `noise`, `forcing` and `competition`
emitter:      sends their spikes on, perhaps through `pooling`

The read-out is a layer whose neurons never fire. Its `judge` adds their potentials up to scores,
and picks the class. `patches` is another kind of first layer.

There are three ways to learn. Each works out a *nudge*, the change that it wants in a weight, and
`synapse` and `cells` turn that into the weight's new state.

STDP:              `learner` notes what spiked in a step, and `passes` takes the synapses through
                   the `rule` and the `normalisation`. `adaptation` raises the thresholds of the
                   neurons that fire.
A read-out alone:  if the label did not win by enough, the judge has the `teacher` move the weights
                   of the classes concerned.
By errors:         the `tutor` leads the whole network. `errors` compares the scores with the label,
                   `feedback` sends those errors back through the weights and corrects the read-out,
                   and `gated` changes the hidden layers, for which `replay` shows the sample again.
                   `tutored` has the layers that hold these blocks.

Words that all these files use:

kernel:  one set of weights. A dense layer has one for each neuron, and a convolution uses each at
         every *position*
source:  an input as a kernel sees it. An input with several delays is several sources
row:     as many kernels as there are lanes, which are added up at the same time
update:  the work on a step in which something can happen. Other steps are skipped
visit:   one cycle of an update, in which each neuron unit takes one neuron
pass:    one trip of a learning rule through synapses. Only the tutor's *second pass* is a trip
         through a whole sample
run:     a stretch of a stored list of spikes
folded:  built for a very small chip: a pipeline holds one item at a time
probe:   the outputs by which `verify` watches a simulation
"""
