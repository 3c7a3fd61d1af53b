"""Simulation of the RTL: simulator set-up, cocotb benches and the virtual board."""
