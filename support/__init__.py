"""Errors, files, text, the cache, signals and workers. Nothing here knows of networks."""
