"""What goes with the Verilog: the register map, and for AXI a C header, a core file and a bench."""
