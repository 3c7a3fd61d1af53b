"""Errors, files, tables, the cache, interrupts and workers. Nothing here knows of networks."""
