"""Measurement files, fitting, what a device does in a network, and the array as an instrument."""
