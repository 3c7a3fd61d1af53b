"""The core behind AXI4-Stream and AXI4-Lite."""
