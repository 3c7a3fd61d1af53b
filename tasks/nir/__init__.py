"""Networks to and from the Neuromorphic Intermediate Representation."""
