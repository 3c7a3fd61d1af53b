"""Amaranth components, up to `System`. Nothing here knows a board."""
