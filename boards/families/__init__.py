"""The FPGA families: their resources, PLLs and tools."""
