"""The ways to a host: frames over a UART or Ethernet, and AXI."""
