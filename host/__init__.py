"""The driver, over any byte transport."""
