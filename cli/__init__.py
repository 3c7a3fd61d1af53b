"""The command line: parse, call, print.

A command imports what it needs inside its function, so that `--help` and the others start quickly.
"""
