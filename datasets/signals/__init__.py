"""Sensors' signals: from files and arrays to recordings, windows and the chip's readings."""
