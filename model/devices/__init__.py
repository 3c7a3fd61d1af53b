"""Synaptic devices: their file, their physics and their presets."""
