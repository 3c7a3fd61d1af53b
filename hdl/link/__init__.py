"""The ways to a host: frames over a UART, and AXI."""
