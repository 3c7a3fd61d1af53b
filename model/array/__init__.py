"""The synaptic array: its circuit, its procedures, and the cells behind the pins."""
