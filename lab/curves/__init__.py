"""Fits of device equations to measured arrays.

Throughout, a reading's *place* is its index in the array that was passed in.
"""
