"""The array as an instrument, a camera and a layer of synapses."""
