"""A design in integers: widths, numbers, the memory map and the protocol."""
