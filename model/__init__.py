"""The specification: designs, networks, the register map, the golden model and devices."""
