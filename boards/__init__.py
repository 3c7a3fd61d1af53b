"""`System` on real boards: clock, UART pins and bitstream builds."""
