"""Benches for a whole system, through its byte ports. Each raises `RunError` when it fails."""
