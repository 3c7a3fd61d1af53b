"""The speed figures in the docs."""
