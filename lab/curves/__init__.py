"""Fits of device equations to measured arrays."""
