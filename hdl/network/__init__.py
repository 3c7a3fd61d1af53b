"""The network's hardware. A file has the name of the model's file that it must equal."""
