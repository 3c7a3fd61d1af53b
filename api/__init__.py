"""Trispike."""
